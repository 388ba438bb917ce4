"""The one console that progress bars share, so that they stack instead of overwriting."""

from __future__ import annotations

from functools import cache

from rich.console import Console


@cache
def error_console() -> Console:
    return Console(stderr=True, highlight=False, markup=False)
