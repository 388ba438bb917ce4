"""Planning on a published file of a release, with its other platforms' wheels in reach."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache

from ..distributions.provenance import require_stock
from ..errors import BackpatchError
from ..planning.plan import Plan, make_plan
from ..planning.platform_files import wheel_per_platform
from ..tree import CopyKind, Tree
from ..workspace import LockedFile
from .file_cache import open_locked
from .selection import Release
from .stock_files import StockFiles


def plan_release(
    release: Release,
    stock_files: StockFiles,
    stock: Tree,
    form: CopyKind,
    fix_ids: Collection[str] | None,
) -> Plan:
    require_stock(stock)
    look = _in_any_wheel(release, stock_files)
    return make_plan(release.project, release.version, stock, form, fix_ids, in_other_wheel=look)


def _in_any_wheel(release: Release, stock_files: StockFiles) -> Callable[[str], bool]:
    """A test for a path. It looks only until a wheel has the file."""
    wheels = wheel_per_platform(release.locked_files)

    @cache
    def paths_of(file: LockedFile) -> frozenset[str]:
        with suppress(BackpatchError), open_locked(release, file, stock_files) as (wheel, _):
            return frozenset(wheel.paths())
        return frozenset()  # the file then shows as missing

    return lambda path: len(wheels) > 1 and any(path in paths_of(file) for file in wheels)
