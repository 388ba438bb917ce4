"""The folder where downloads and results are kept between runs."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SHELVES = {
    "downloads": "stock wheels and sdists",
    "excerpts": "the files that `status` reads",
    "build-envs": "environments that build sdists",
    "results": "probe results and logs",
    "scratch": "work in progress, or left by a killed run",
}


def cache_root() -> Path:
    if chosen := os.environ.get("BACKPATCH_CACHE"):
        return Path(chosen).expanduser().absolute()
    from platformdirs import user_cache_path

    return user_cache_path("backpatch", appauthor=False)


def shelf(name: str) -> Path:
    assert name in SHELVES
    return cache_root() / name


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder on the cache's disk, since /tmp is often too small for wheels."""
    shelf("scratch").mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=shelf("scratch")))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def shelf_size(name: str) -> int:
    return sum(
        os.lstat(os.path.join(folder, file)).st_size
        for folder, _, files in os.walk(shelf(name))
        for file in files
    )


def clear_shelf(name: str) -> None:
    if shelf(name).exists():
        shutil.rmtree(shelf(name))
