"""The one interface through which the engine reads files, and the changes that it returns."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Optional, Protocol

PATH_CHARACTERS = 4096
PATH_DEPTH = 200  # Python's own functions recurse once for each folder
_PROTECTED = {".git": "git's own folder", ".backpatch": "backpatch's own folder"}


@dataclass(frozen=True)
class File:
    data: bytes
    executable: bool = False

    @property
    def git_mode(self) -> bytes:
        return b"100755" if self.executable else b"100644"


# A path's new state. None deletes it.
Changes = Mapping[str, Optional[File]]


class Tree(Protocol):
    """Regular files by relative POSIX path: a wheel, an sdist, a commit or a folder."""

    def read(self, path: str) -> File | None:
        """The file at `path`, or None if there is none."""

    def paths(self) -> Iterable[str]:
        """Every file's path. This may be slow: prefer `read`."""


@dataclass(frozen=True)
class MemoryTree:
    files: Mapping[str, File]

    def read(self, path: str) -> File | None:
        return self.files.get(path)

    def paths(self) -> Iterable[str]:
        return self.files.keys()


@dataclass(frozen=True)
class Overlay:
    """`base` as it would be after `changes`."""

    base: Tree
    changes: Changes

    def read(self, path: str) -> File | None:
        return self.changes[path] if path in self.changes else self.base.read(path)

    def paths(self) -> Iterable[str]:
        yield from (path for path in self.base.paths() if path not in self.changes)
        yield from (path for path, file in self.changes.items() if file is not None)


def net_changes(base: Tree, changes: Changes) -> dict[str, File | None]:
    """`changes` in path order, without those that leave a file as it is in `base`."""
    return {path: changes[path] for path in sorted(changes) if changes[path] != base.read(path)}


class CopyKind(Enum):
    """Which copy of a release a tree is."""

    TAG = "tag"
    SDIST = "sdist"
    WHEEL = "wheel"  # or an installed copy


def path_problem(path: str, *, in_archive: bool = False) -> str | None:
    """Why `path` may not be written under a tree's root, if it may not.

    An archive must unpack alike on every system, and may hold a stray .git of its own.
    """
    parts = path.split("/")
    if path.startswith("/") or ".." in re.split(r"[/\\]", path) or re.match(r"[A-Za-z]:/", path):
        return "leads outside the tree"
    if "\0" in path or "" in parts or "." in parts:
        return "is not a file's path"
    if len(path) > PATH_CHARACTERS or len(parts) > PATH_DEPTH:
        return f"is over the limit of {PATH_CHARACTERS:,} characters or {PATH_DEPTH} folders"
    if in_archive:
        return "means another file on Windows" if "\\" in path or ":" in parts[0] else None
    for part in parts:
        if owner := _PROTECTED.get(part.lower().rstrip(". ")):
            return f"leads into {owner}"
    return None


def is_inner_path(path: str) -> bool:
    """Whether an archive or a workspace may name this file or folder."""
    return path_problem(path.removesuffix("/"), in_archive=True) is None
