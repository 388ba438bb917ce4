"""Looking for a file in each platform's wheel of a release."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cache

from ..distributions.archives import WheelTree
from ..errors import BackpatchError
from ..planning.platform_files import wheel_per_platform
from .selection import Release
from .stock_files import StockFiles


def in_any_wheel(release: Release, supply: StockFiles) -> Callable[[str], bool]:
    """A test for a path. It downloads wheels only until one has the file."""
    wheels = wheel_per_platform(release.locked_files)

    @cache
    def paths_of(position: int) -> frozenset[str]:
        with (
            suppress(BackpatchError),
            WheelTree(supply.fetch(release, wheels[position]).path) as wheel,
        ):
            return frozenset(wheel.paths())
        return frozenset()  # the file then shows as missing

    return lambda path: len(wheels) > 1 and any(path in paths_of(at) for at in range(len(wheels)))
