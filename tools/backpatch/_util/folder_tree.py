"""The Tree of a folder, and of one folder inside a tree."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..errors import BackpatchError
from ..tree import File, Tree

STATE_FOLDER = ".backpatch"
_UNLISTED = {".git", STATE_FOLDER, "__pycache__"}


@dataclass(frozen=True)
class FolderTree:
    """The regular files under `root`. A link is never followed, as it may lead anywhere."""

    root: Path

    def read(self, path: str) -> File | None:
        try:
            mode = self._mode(path)
            if stat.S_ISDIR(mode):
                return None
            if not stat.S_ISREG(mode):
                raise BackpatchError(f"{self.root / path} is not a regular file")
            return File((self.root / path).read_bytes(), bool(mode & stat.S_IXUSR))
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR):
                return None
            raise BackpatchError(f"cannot read {self.root / path}: {error.strerror}") from None

    def paths(self) -> Iterator[str]:
        pending = [""]
        while pending:
            prefix = pending.pop()
            try:
                entries = sorted(os.scandir(self.root / prefix), key=lambda entry: entry.name)
            except (FileNotFoundError, PermissionError):
                continue
            for entry in entries:
                if entry.name in _UNLISTED:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    pending.append(f"{prefix}{entry.name}/")
                elif entry.is_file(follow_symlinks=False):
                    yield prefix + entry.name

    def _mode(self, path: str) -> int:
        here, mode = str(self.root), 0
        for part in path.split("/"):
            if part in ("", ".."):
                raise BackpatchError(f"{path!r} leads outside {self.root}")
            here = os.path.join(here, part)
            mode = os.lstat(here).st_mode
            if stat.S_ISLNK(mode):
                raise BackpatchError(
                    f"{here} is a symbolic link, and backpatch never follows one. "
                    "Name the folder that holds the real files"
                )
        return mode


@dataclass(frozen=True)
class SubTree:
    """The files of `base` under `prefix`, which is empty or ends in a slash."""

    base: Tree
    prefix: str

    def read(self, path: str) -> File | None:
        return self.base.read(self.prefix + path)

    def paths(self) -> Iterator[str]:
        inside = (path for path in self.base.paths() if path.startswith(self.prefix))
        return (path[len(self.prefix) :] for path in inside)


def prefix_of(folder: Path, root: Path) -> str:
    """What the paths of the folder's files start with, in the tree of `root`."""
    return "".join(f"{part}/" for part in folder.relative_to(root).parts)
