"""Stock files, from the user's disk, the cache or the index, always checked against the lock."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from .._util import digests
from .._util.cache import cache_dir
from ..errors import BackpatchError
from ..workspace import LockedFile
from .platforms import choose_wheel
from .selection import Release

if TYPE_CHECKING:
    from .index.client import Index


@dataclass(frozen=True)
class Stock:
    path: Path
    sha256: str
    locked: bool = True

    @property
    def is_wheel(self) -> bool:
        return self.path.suffix == ".whl"


class StockFiles:
    def __init__(self, offline: bool = False, platform: str | None = None) -> None:
        self.offline = offline
        self.platform = platform
        self._index: Index | None = None
        self._opening = threading.Lock()

    def close(self) -> None:
        if self._index:
            self._index.close()

    def index(self, wanted: str) -> Index:
        """The package index. `wanted` says what for, in case it may not be used."""
        if self.offline:
            raise BackpatchError(f"{wanted} is not in the cache. Run without --offline.")
        from .index.client import Index

        with self._opening:
            self._index = self._index or Index()
            return self._index

    def choose(self, release: Release, *, from_source: bool = False) -> LockedFile:
        """The locked file that a build starts from: a wheel if the release has any."""
        files = release.locked_files
        if not files:
            raise release.project.not_covered(str(release.version))
        wheels = [file for file in files if file.is_wheel]
        if wheels and not from_source:
            return choose_wheel(wheels, self.platform)
        if len(wheels) == len(files):
            raise BackpatchError(f"{release} has no sdist, so it cannot be built from source.")
        return next(file for file in files if not file.is_wheel)

    def stock(self, release: Release, *, from_source: bool = False) -> Stock:
        if release.file is None:
            return self.fetch(release, self.choose(release, from_source=from_source))
        if from_source and release.file.suffix == ".whl":
            raise BackpatchError(f"--from-source needs an sdist, and {release.file} is a wheel.")
        return _local(release, release.file)

    def is_cached(self, file: LockedFile) -> bool:
        return _cached_path(file).exists()

    def fetch(self, release: Release, file: LockedFile) -> Stock:
        path = _cached_path(file)
        if not _holds(path, file):
            from filelock import FileLock

            index = self.index(file.name)
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.parent / "lock"):
                if not _holds(path, file):
                    index.fetch(release.project.name, file, path)
        return Stock(path, file.sha256)


def _cached_path(file: LockedFile) -> Path:
    return cache_dir("downloads") / file.sha256[:16] / file.name


def _holds(path: Path, file: LockedFile) -> bool:
    return path.exists() and digests.of_file(path) == file.sha256


def _local(release: Release, path: Path) -> Stock:
    sha256 = digests.of_file(path)
    for file in release.locked_files:
        if file.name == path.name and file.sha256 != sha256:
            raise BackpatchError(
                f"{path} is not the published file of that name: its SHA-256 is {sha256}, and "
                f"{release.project.lock_file} has {file.sha256}. Download it again. If it is your "
                "own build, give it a local version such as +ours."
            )
    return Stock(path, sha256, any(file.sha256 == sha256 for file in release.locked_files))
