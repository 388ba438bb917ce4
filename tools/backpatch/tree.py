"""The one interface through which the engine reads files, and the changes that it returns."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Optional, Protocol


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


def is_inner_path(path: str) -> bool:
    """Whether `path` is a relative POSIX path that stays inside the folder it starts from."""
    parts = path.removesuffix("/").split("/")
    return not ({"", ".", ".."} & set(parts) or "\\" in path or ":" in parts[0])
