"""The folder where downloads and results are kept between runs."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from . import digests
from .atomic import write_file
from .leftovers import temporary_path

CACHE_KINDS = {
    "downloads": "stock wheels and sdists",
    "excerpts": "the files that `status` reads",
    "build-envs": "environments that build sdists",
    "clones": "repositories that `pick` fetched",
    "results": "probe results and logs",
    "scratch": "work in progress, or left by a killed run",
}
# BACKPATCH_CACHE may name a folder in which someone has a downloads/ or results/ of their own.
_OUR_NAME = re.compile(r"(\.|run-|work-|workspace-)?[0-9a-f]{16,64}(\..*)?")


def cache_root() -> Path:
    if chosen := os.environ.get("BACKPATCH_CACHE"):
        return Path(chosen).expanduser().absolute()
    from platformdirs import user_cache_path

    return user_cache_path("backpatch", appauthor=False)


def cache_dir(name: str) -> Path:
    assert name in CACHE_KINDS
    return cache_root() / name


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder on the cache's disk, since /tmp is often too small for wheels."""
    cache_dir("scratch").mkdir(parents=True, exist_ok=True)
    with temporary_path(cache_dir("scratch"), "work-{}", lambda path: path.mkdir(0o700)) as folder:
        yield folder


def write_json(path: Path, value: object) -> None:
    """Store plain data for `read_json`. A cache that cannot be written only costs time."""
    data = json.dumps(value).encode()
    with suppress(OSError):
        write_file(path, digests.of_bytes(data).encode() + b"\n" + data)


def read_json(path: Path) -> Any:
    """What `write_json` stored, or None if it is absent or damaged."""
    try:
        digest, _, data = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    return json.loads(data) if digest == digests.of_bytes(data).encode() else None


def cache_size(name: str) -> int:
    files = [path for entry in _entries(name) for path in (entry, *entry.rglob("*"))]
    return sum(path.lstat().st_size for path in files if not path.is_dir())


def clear_cache(name: str) -> None:
    for entry in _entries(name):
        if entry.is_dir():
            shutil.rmtree(entry)
        else:
            entry.unlink()
    with suppress(OSError):
        cache_dir(name).rmdir()


def _entries(name: str) -> list[Path]:
    return [path for path in cache_dir(name).glob("*") if _OUR_NAME.fullmatch(path.name)]
