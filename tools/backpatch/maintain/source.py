"""A release's files under the paths that patches use: those of its source tree."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import PurePosixPath

from ..planning.file_kinds import (
    is_binary,
    is_dist_info,
    is_in_package,
    is_lost_module,
    is_side_file,
    may_be_left_out,
    sdist_leaves_out,
    top_folders,
)
from ..tree import CopyKind, File, Tree
from ..workspace import Series


class ReleaseSource:
    """The sdist, or for a release that has none, the wheel with the series' layout undone."""

    def __init__(
        self,
        series: Series,
        sdist: Tree | None,
        wheel: Callable[[], Tree | None],
        platform_wheels: Callable[[], Iterable[Tree]] = tuple,
    ) -> None:
        self.series = series  # for its layout, which may grow when another release is opened
        self._sdist = sdist
        self._wheel = wheel  # opened late: it can be fifty times the size
        self._platform_wheels = platform_wheels
        self._inflated: dict[str, File | None] = {}
        self._from_wheel = {} if sdist else dict(self._wheel_paths())

    def read(self, path: str) -> File | None:
        if path in self._from_wheel:
            if path not in self._inflated:
                wheel, installed = self._from_wheel[path]
                self._inflated[path] = wheel.read(installed)
            return self._inflated[path]
        return self._sdist.read(path) if self._sdist else None

    def paths(self) -> Iterable[str]:
        return [*(self._sdist.paths() if self._sdist else ()), *self._from_wheel]

    def is_in_package(self, path: str) -> bool:
        return is_in_package(self.series, path)

    def own_path(self, path: str) -> str:
        """Where this release keeps a file of the package, which may since have moved to src/."""
        if is_dist_info(path):
            return f"{self._dist_info}/{path.partition('/')[2]}" if self._dist_info else path
        installed = self.series.path_in(CopyKind.WHEEL, path)
        if not self.is_in_package(path) or path not in (home + installed for home in self._homes):
            return path
        return self._home + installed

    def leaves_out(self, path: str) -> bool:
        """Whether the lack of this file says nothing about the project's repository."""
        if may_be_left_out(path):
            return not is_lost_module(self.series, path, self.paths())
        if is_dist_info(path) or self.is_in_package(path):
            return False
        if self._sdist:
            return sdist_leaves_out(self.series, path, list(self._sdist.paths()))
        folders = top_folders(installed for _, installed in self._from_wheel.values())
        return self.series.path_in(CopyKind.WHEEL, path).partition("/")[0] not in folders

    def borrow(self, path: str) -> None:
        """Take a missing file from a wheel: its build may make it, perhaps for one platform."""
        is_shipped = self.is_in_package(path) or is_dist_info(path)
        if is_shipped and self.own_path(path) == path and self.read(path) is None:
            installed = self.series.path_in(CopyKind.WHEEL, path)
            for wheel in self._wheels():
                if wheel.read(installed):
                    self._from_wheel[path] = wheel, installed
                    return

    @cached_property
    def _dist_info(self) -> str:
        folders = (top_folders(wheel.paths()) for wheel in self._wheels())
        return next(filter(is_dist_info, chain.from_iterable(folders)), "")

    def _wheels(self) -> list[Tree]:
        return list(self._platform_wheels()) or list(filter(None, [self._wheel()]))

    @property
    def _homes(self) -> list[str]:
        return [*(source for source, installed in self.series.layout if not installed), ""]

    @cached_property
    def _home(self) -> str:
        paths = [path for path in self.paths() if self.is_in_package(path)]
        return next((h for h in self._homes if any(path.startswith(h) for path in paths)), "")

    def _wheel_paths(self) -> Iterator[tuple[str, tuple[Tree, str]]]:
        layout = sorted(self.series.layout, key=lambda pair: -len(pair[1]))
        if wheel := self._wheel():
            for path in wheel.paths():
                if not _is_metadata(path) and not is_binary(path):
                    source, start = next((p for p in layout if path.startswith(p[1])), ("", ""))
                    yield source + path[len(start) :], (wheel, path)


@dataclass(frozen=True)
class RemappedTree:
    """`tree`, a state of the release `old`, under the paths that the release `new` uses."""

    tree: Tree
    old: ReleaseSource
    new: ReleaseSource

    def read(self, path: str) -> File | None:
        return self.tree.read(self.old.own_path(path))

    def paths(self) -> Iterable[str]:
        return map(self.new.own_path, self.tree.paths())


def holds_package(series: Series, tree: Tree, form: CopyKind) -> bool:
    """Whether the series' `package` and [layout] describe this copy of a release."""
    installed = (
        series.path_in(CopyKind.WHEEL, p) if form is CopyKind.SDIST else p for p in tree.paths()
    )
    starts = f"{series.package}/", f"{series.package}.py"
    return any(path.startswith(starts) and path.endswith(".py") for path in installed)


def main_package(series: Series, copy: Tree, form: CopyKind) -> str | None:
    """The import name with the most modules, if the series' `package` is not there."""
    if form is CopyKind.WHEEL:
        if holds_package(series, copy, form):
            return None
        modules = [path for path in copy.paths() if path.endswith(".py") and not _is_metadata(path)]
    else:
        paths = [path.removeprefix("src/") for path in copy.paths()]
        if any(path.startswith((f"{series.package}/", f"{series.package}.py")) for path in paths):
            return None
        modules = [
            p for p in paths if p.endswith(".py") and f"{p.split('/')[0]}/__init__.py" in paths
        ]
    tops = Counter(p.split("/")[0].removesuffix(".py") for p in modules if not is_side_file(p))
    return tops.most_common(1)[0][0] if tops else None


def package_parent(series: Series, sdist: Tree) -> str | None:
    """The folder of the sdist that holds the package, such as src/."""
    parents = set()
    for path in sdist.paths():
        for mark in (f"/{series.package}/", f"/{series.package}.py"):
            parent, found, _ = path.partition(mark)
            if found and PurePosixPath(path).suffix == ".py" and not is_side_file(f"{parent}/x"):
                parents.add(f"{parent}/")
    return min(sorted(parents), key=lambda parent: parent.count("/"), default=None)


def _is_metadata(path: str) -> bool:
    return path.partition("/")[0].endswith((".dist-info", ".data"))
