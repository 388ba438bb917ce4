"""A release's files on demand, keeping those that were read so that the next run is quick."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .._util.cache import cache_dir, read_json, write_json
from ..distributions.archives import WheelTree, open_archive
from ..tree import CopyKind, File, Tree
from ..workspace import LockedFile
from .selection import Release
from .stock_files import RANGES_FROM, StockFiles


@contextmanager
def open_smallest(
    release: Release, stock_files: StockFiles, *, from_source: bool = False
) -> Iterator[tuple[Tree, CopyKind]]:
    """The release's cheapest copy. Nothing is downloaded until a file is asked for."""
    if release.file:
        with open_archive(stock_files.stock(release).path) as opened:
            yield opened
        return
    is_chosen = stock_files.platform or from_source
    file = (
        stock_files.choose(release, from_source=from_source)
        if is_chosen
        else _smallest(release, stock_files)
    )
    with open_locked(release, file, stock_files) as tree:
        yield tree, CopyKind.WHEEL if file.is_wheel else CopyKind.SDIST


@contextmanager
def open_locked(release: Release, file: LockedFile, stock_files: StockFiles) -> Iterator[Tree]:
    with ExitStack() as stack:
        archive = _CachedArchive(release, file, stock_files, stack)
        yield archive
        archive.save()


def _smallest(release: Release, stock_files: StockFiles) -> LockedFile:
    def is_at_hand(file: LockedFile) -> bool:
        return stock_files.is_cached(file) or _cache_path(file).exists()

    def cost(file: LockedFile) -> tuple[bool, float, bool]:
        return (
            stock_files.offline and not is_at_hand(file),
            file.size or float("inf"),
            file.is_wheel,
        )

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
    def __init__(
        self, release: Release, file: LockedFile, stock_files: StockFiles, stack: ExitStack
    ) -> None:
        self._release, self._file, self._stock_files = release, file, stock_files
        self._stack = stack
        self._path = _cache_path(file)
        self._archive: Tree | None = None
        self._decoded: dict[str, File | None] = {}
        # Every path of the archive, with None until it has been read.
        self._kept: dict[str, tuple[str, bool] | None] | None = read_json(self._path)

    def read(self, path: str) -> File | None:
        if path not in self._decoded:
            self._decoded[path] = self._read(path)
        return self._decoded[path]

    def _read(self, path: str) -> File | None:
        kept = self._listing()
        if path not in kept:
            return None
        if entry := kept[path]:
            return File(base64.b64decode(entry[0]), entry[1])
        if file := self._whole().read(path):
            kept[path] = base64.b64encode(file.data).decode(), file.executable
        return file

    def paths(self) -> Iterable[str]:
        return self._listing().keys()

    def save(self) -> None:
        if self._archive is not None:
            write_json(self._path, self._kept)

    def _listing(self) -> dict[str, tuple[str, bool] | None]:
        if self._kept is None:
            self._kept = dict.fromkeys(self._whole().paths())
        return self._kept

    def _whole(self) -> Tree:
        if self._archive is None:
            self._archive = self._open()
        return self._archive

    def _open(self) -> Tree:
        release, file, stock_files = self._release, self._file, self._stock_files
        if stream := stock_files.open_remote(release, file):
            stock_files.note(f"Reading a part of {file.name}")
            return self._stack.enter_context(WheelTree(Path(file.name), stream))
        return self._stack.enter_context(open_archive(stock_files.fetch(release, file).path))[0]
