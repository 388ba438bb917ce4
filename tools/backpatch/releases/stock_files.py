"""Stock files, from the user's disk, the cache or the index, as the lock names them."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO
from zipfile import BadZipFile

from .._util import digests
from .._util.atomic import replacing
from .._util.cache import cache_dir, limit_downloads, mark_used, read_json, write_json
from .._util.words import Note, silent
from ..distributions.archives import WheelTree
from ..distributions.zipwriter import Stamp, ZipWriter
from ..errors import BackpatchError
from ..planning.file_kinds import matches
from ..workspace import LockedFile
from .platforms import choose_wheel
from .selection import Release

if TYPE_CHECKING:
    from .index.client import Index

RANGES_FROM = 8 << 20  # bytes


@dataclass(frozen=True)
class Stock:
    path: Path
    sha256: str
    locked: bool = True
    partial: bool = False  # it lacks members, so `sha256` is the index's word for the whole file

    @property
    def is_wheel(self) -> bool:
        return self.path.suffix == ".whl"


class StockFiles:
    def __init__(
        self, offline: bool = False, platform: str | None = None, note: Note = silent
    ) -> None:
        """`note` hears of downloads."""
        self.note = note
        self._verified: set[object] = set()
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
            self._index = self._index or Index(self.note)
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
        if not self._holds(path, file):
            from filelock import FileLock

            index = self.index(file.name)
            path.parent.mkdir(parents=True, exist_ok=True)
            mark_used(path.parent)
            with FileLock(path.parent / "lock"):
                if not self._holds(path, file):
                    limit_downloads(room=file.size or 0)
                    index.fetch(release.project.name, file, path)
        mark_used(path.parent)
        return Stock(path, file.sha256)

    def fetch_partial(self, release: Release, file: LockedFile, omit: Sequence[str]) -> Stock:
        """A wheel that may lack the members that match `omit`. It is for probes, never to ship."""
        if not omit or self.is_cached(file):
            return self.fetch(release, file)
        folder = cache_dir("downloads") / digests.of_data(file.sha256, sorted(omit))[:16]
        path = folder / file.name
        if not (path.exists() and read_json(folder / "sha256") == digests.of_file(path)):
            stream = self.open_remote(release, file, block=1 << 20)
            if stream is None:
                return self.fetch(release, file)
            self.note(f"Downloading the part of {file.name} that probes need")
            limit_downloads(room=0)
            _copy_members(stream, path, omit)
            write_json(folder / "sha256", digests.of_file(path))
        mark_used(folder)
        return Stock(path, file.sha256, partial=True)

    def open_remote(
        self, release: Release, file: LockedFile, block: int = 1 << 16
    ) -> BinaryIO | None:
        """A large wheel that is not in the cache, if the index serves it in ranges."""
        if not file.is_wheel or (file.size or 0) < RANGES_FROM or self.is_cached(file):
            return None
        return self.index(file.name).open_remote(release.project.name, file, block)

    def _holds(self, path: Path, file: LockedFile) -> bool:
        if not path.exists():
            return False
        status = path.stat()
        identity = file.sha256, status.st_ino, status.st_size, status.st_mtime_ns
        if identity not in self._verified and digests.of_file(path) == file.sha256:
            self._verified.add(identity)
        return identity in self._verified


def _cached_path(file: LockedFile) -> Path:
    return cache_dir("downloads") / file.sha256[:16] / file.name


def _copy_members(stream: BinaryIO, target: Path, omit: Sequence[str]) -> None:
    with stream, WheelTree(Path(target.name), stream) as wheel, replacing(target) as out:
        kept = [member for path, member in wheel.members.items() if not matches(path, omit)]
        writer = ZipWriter(out)
        try:
            for member in sorted(kept, key=lambda member: member.header_offset):
                writer.copy(member.filename, member, stream, Stamp.of(member))
        except BadZipFile as error:
            raise BackpatchError(f"The index's {target.name} is damaged: {error}.") from None
        writer.finish()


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
