"""Temporary files and folders that the next run clears away if this one is killed.

Their owner holds a lock on them, which ends with its process.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


@contextmanager
def temporary_path(parent: Path, pattern: str, create: Callable[[Path], None]) -> Iterator[Path]:
    """A new path in `parent`. `pattern` is its name, with {} for the random part."""
    if os.name == "posix":
        for path in parent.glob(pattern.format("[0-9a-f]" * 16)):
            with suppress(OSError), _locked(path, wait=False):
                _remove(path)
    with ExitStack() as stack:
        while True:
            path = parent / pattern.format(os.urandom(8).hex())
            stack.callback(_remove, path)
            create(path)
            with suppress(OSError):  # not every file system has locks
                stack.enter_context(_locked(path, wait=True))
            if path.exists():  # another run may have cleared it before it was locked
                break
        yield path


@contextmanager
def _locked(path: Path, *, wait: bool) -> Iterator[None]:
    with ExitStack() as stack:
        if os.name == "posix":
            import fcntl

            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
