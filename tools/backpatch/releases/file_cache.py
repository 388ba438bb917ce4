"""A release's files on demand, keeping those that were read so that the next run is quick."""

from __future__ import annotations

import base64
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from pathlib import Path

from .._util.cache import cache_dir, read_json, write_json
from ..distributions.archives import WheelTree, open_archive
from ..tree import CopyKind, File, Tree
from ..workspace import LockedFile
from .selection import Release
from .stock_files import RANGES_FROM, StockFiles


def open_smallest(
    release: Release, stock_files: StockFiles, *, from_source: bool = False
) -> AbstractContextManager[tuple[Tree, CopyKind]]:
    """The release's cheapest copy. Nothing is downloaded until a file is asked for."""
    if release.file:
        return open_archive(stock_files.stock(release).path)
    if stock_files.platform or from_source:
        file = stock_files.choose(release, from_source=from_source)
        return open_locked(release, file, stock_files)
    return open_locked(release, _smallest(release, stock_files), stock_files)


@contextmanager
def open_locked(
    release: Release, file: LockedFile, stock_files: StockFiles
) -> Iterator[tuple[Tree, CopyKind]]:
    def open_whole() -> Tree:
        if stream := stock_files.open_remote(release, file):
            stock_files.note(f"Reading a part of {file.name}")
            return stack.enter_context(WheelTree(Path(file.name), stream))
        return stack.enter_context(open_archive(stock_files.fetch(release, file).path))[0]

    with ExitStack() as stack:
        archive = _CachedArchive(_cache_path(file), open_whole)
        yield archive, CopyKind.WHEEL if file.is_wheel else CopyKind.SDIST
        archive.save()


def _smallest(release: Release, stock_files: StockFiles) -> LockedFile:
    def is_at_hand(file: LockedFile) -> bool:
        return stock_files.is_cached(file) or _cache_path(file).exists()

    def cost(file: LockedFile) -> tuple[bool, float, bool]:
        is_out_of_reach = stock_files.offline and not is_at_hand(file)
        return is_out_of_reach, file.size or float("inf"), file.is_wheel

    smallest, *others = sorted(release.locked_files, key=cost)
    if (smallest.size or 0) >= RANGES_FROM and not (smallest.is_wheel or is_at_hand(smallest)):
        # A few ranges of a wheel cost less than a large sdist, which can only be read whole.
        wheel = next((file for file in others if file.is_wheel), None)
        if wheel and (is_at_hand(wheel) or stock_files.open_remote(release, wheel)):
            return wheel
    return smallest


def _cache_path(file: LockedFile) -> Path:
    return cache_dir("excerpts") / f"{file.sha256}.json"


class _CachedArchive:
    def __init__(self, path: Path, open_whole: Callable[[], Tree]) -> None:
        self._path = path
        self._whole = cache(open_whole)
        self._decoded: dict[str, File | None] = {}
        # Every path of the archive, with None until it has been read.
        self._kept: dict[str, tuple[str, bool] | None] | None = read_json(path)

    def read(self, path: str) -> File | None:
        if path not in self._decoded:
            self._decoded[path] = self._read(path)
        return self._decoded[path]

    def _read(self, path: str) -> File | None:
        kept = self.paths()
        if path not in kept:
            return None
        if entry := kept[path]:
            return File(base64.b64decode(entry[0]), entry[1])
        if file := self._whole().read(path):
            kept[path] = base64.b64encode(file.data).decode(), file.executable
        return file

    def paths(self) -> dict[str, tuple[str, bool] | None]:
        if self._kept is None:
            self._kept = dict.fromkeys(self._whole().paths())
        return self._kept

    def save(self) -> None:
        if self._whole.cache_info().currsize:  # or nothing new was read
            write_json(self._path, self._kept)
