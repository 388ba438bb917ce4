"""A release's files on demand, keeping those that were read so that the next run is quick."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from .._util.cache import cache_dir, read_json, write_json
from ..distributions.archives import open_archive
from ..tree import CopyKind, File, Tree
from ..workspace import LockedFile
from .selection import Release
from .stock_files import StockFiles


@contextmanager
def open_smallest(
    release: Release, supply: StockFiles, *, from_source: bool = False
) -> Iterator[tuple[Tree, CopyKind]]:
    """The release's cheapest copy. Nothing is downloaded until a file is asked for."""
    if release.file:
        with open_archive(supply.stock(release).path) as opened:
            yield opened
        return
    is_chosen = supply.platform or from_source
    file = (
        supply.choose(release, from_source=from_source) if is_chosen else _smallest(release, supply)
    )
    with ExitStack() as stack:
        excerpt = _Excerpt(release, file, supply, stack)
        yield excerpt, CopyKind.WHEEL if file.is_wheel else CopyKind.SDIST
        excerpt.save()


def _smallest(release: Release, supply: StockFiles) -> LockedFile:
    def cost(file: LockedFile) -> tuple[bool, float, bool]:
        at_hand = supply.is_cached(file) or _excerpt_path(file).exists()
        return supply.offline and not at_hand, file.size or float("inf"), file.is_wheel

    return min(release.locked_files, key=cost)


def _excerpt_path(file: LockedFile) -> Path:
    return cache_dir("excerpts") / f"{file.sha256}.json"


class _Excerpt:
    def __init__(
        self, release: Release, file: LockedFile, supply: StockFiles, stack: ExitStack
    ) -> None:
        self._fetch = partial(supply.fetch, release, file)
        self._stack = stack
        self._path = _excerpt_path(file)
        self._archive: Tree | None = None
        # Every path of the archive, with None until it has been read.
        self._kept: dict[str, tuple[str, bool] | None] | None = read_json(self._path)

    def read(self, path: str) -> File | None:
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
            self._archive, _ = self._stack.enter_context(open_archive(self._fetch().path))
        return self._archive
