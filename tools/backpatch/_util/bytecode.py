"""A module's cached bytecode, which may outlive its source.

Python trusts a cache whose source has the same size and second, or any cache built unchecked.
"""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

_CACHED = re.compile(r"(.*/|)__pycache__/([^/]+?)\.[\w-]+(?:-pytest-[\w.]+|\.opt-\d)?\.pyc")


def source_of(path: str) -> str | None:
    """The module that `path` is the bytecode of, if it is bytecode."""
    if cached := _CACHED.fullmatch(path):
        return f"{cached[1]}{cached[2]}.py"
    return path[:-1] if path.endswith(".pyc") else None


def remove_bytecode(source: Path) -> None:
    if source.suffix != ".py" or not source.parent.is_dir():
        return
    source.with_suffix(".pyc").unlink(missing_ok=True)
    cache = source.parent / "__pycache__"
    if cache.is_dir() and not cache.is_symlink():
        for name in os.listdir(cache):
            if name.startswith(source.stem) and source_of(f"__pycache__/{name}") == source.name:
                (cache / name).unlink(missing_ok=True)
        with suppress(OSError):
            cache.rmdir()
