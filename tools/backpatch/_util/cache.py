"""The folder where downloads and results are kept between runs."""

from __future__ import annotations

import json
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..errors import BackpatchError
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
_IN_USE_SECONDS = 600  # a run may still be fetching, or about to open, a download this fresh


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
    return sum(map(_size, _entries(name)))


def clear_cache(name: str) -> None:
    for entry in _entries(name):
        if entry.is_dir():
            shutil.rmtree(entry)
        else:
            entry.unlink()
    with suppress(OSError):
        cache_dir(name).rmdir()


def mark_used(download: Path) -> None:
    with suppress(OSError):  # the cache may be read-only
        os.utime(download)


def limit_downloads(room: int) -> None:
    """Delete the longest unused downloads until `room` more bytes fit under the limit."""
    text = os.environ.get("BACKPATCH_CACHE_LIMIT_GB") or "10"
    if not re.fullmatch(r"\d+(\.\d+)?", text):
        raise BackpatchError(f"BACKPATCH_CACHE_LIMIT_GB is '{text}'. Give a number, such as 20.")
    with suppress(FileNotFoundError):  # another run is doing the same
        entries = [(path.stat().st_mtime, _size(path), path) for path in _entries("downloads")]
        excess = sum(size for _, size, _ in entries) + room - float(text) * 1e9
        for used, size, path in sorted(entries):
            if excess > 0 and time.time() - used > _IN_USE_SECONDS:
                shutil.rmtree(path, ignore_errors=True)
                excess -= size


def _size(entry: Path) -> int:
    return sum(path.lstat().st_size for path in (entry, *entry.rglob("*")) if not path.is_dir())


def _entries(name: str) -> list[Path]:
    return [path for path in cache_dir(name).glob("*") if _OUR_NAME.fullmatch(path.name)]
