"""Looking for a file in each platform's wheel of a release."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cache

from ..errors import BackpatchError
from ..planning.platform_files import wheel_per_platform
from .file_cache import open_locked
from .selection import Release
from .stock_files import StockFiles


def in_any_wheel(release: Release, stock_files: StockFiles) -> Callable[[str], bool]:
    """A test for a path. It looks only until a wheel has the file."""
    wheels = wheel_per_platform(release.locked_files)

    @cache
    def paths_of(position: int) -> frozenset[str]:
        with suppress(BackpatchError), open_locked(release, wheels[position], stock_files) as wheel:
            return frozenset(wheel.paths())
        return frozenset()  # the file then shows as missing

    return lambda path: len(wheels) > 1 and any(path in paths_of(at) for at in range(len(wheels)))
