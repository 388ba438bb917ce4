"""Locks that end with their process, and temporary paths whose owner holds one.

So the next run can tell what a killed one left, and clears it away.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .words import Note, silent


@contextmanager
def locked(root: Path, shared: bool = False, on_wait: Note = silent) -> Iterator[None]:
    """Hold a folder or a file. Locking the thing itself leaves no lock file."""
    if os.name != "posix":
        yield
        return
    import fcntl

    kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    descriptor = os.open(root, os.O_RDONLY | os.O_NONBLOCK)
    try:
        try:
            fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            on_wait(f"Waiting for another backpatch to finish in {root}")
            fcntl.flock(descriptor, kind)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def temporary_path(parent: Path, pattern: str, create: Callable[[Path], None]) -> Iterator[Path]:
    """A new path in `parent`. `pattern` is its name, with {} for the random part."""
    if os.name == "posix":
        for path in parent.glob(pattern.format("[0-9a-f]" * 16)):
            with suppress(OSError), locked(path, on_wait=_refuse):
                _remove(path)
    with ExitStack() as stack:
        while True:
            path = parent / pattern.format(os.urandom(8).hex())
            stack.callback(_remove, path)
            create(path)
            with suppress(OSError):  # not every file system has locks
                stack.enter_context(locked(path))
            if path.exists():  # another run may have cleared it before it was locked
                break
        yield path


def _refuse(text: str) -> None:
    raise BlockingIOError(text)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
