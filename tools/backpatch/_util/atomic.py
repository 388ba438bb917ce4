"""Writing a file so that readers see all of it or none."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from .leftovers import temporary_path

_DRAFT = ".backpatch-{}.part"


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        if stream := _nameless_file(path.parent):
            with stream:
                yield stream
                _give_name(stream, path)
        else:
            with temporary_path(path.parent, _DRAFT, Path.touch) as draft:
                with draft.open("wb") as stream:
                    yield stream
                draft.replace(path)
    except OSError as error:
        if error.filename is None or error.filename2 or str(error.filename).endswith(".part"):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


def write_file(path: Path, data: bytes) -> None:
    with replacing(path) as stream:
        stream.write(data)


def _nameless_file(folder: Path) -> BinaryIO | None:
    """A file that vanishes with its process, however that ends. Only Linux has them."""
    if not (hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd")):
        return None
    try:
        return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    except OSError:  # nor has every file system
        return None


def _give_name(stream: BinaryIO, path: Path) -> None:
    def link(name: Path) -> None:
        # With a folder's descriptor, which an absolute path ignores, Python follows /proc's link.
        os.link(f"/proc/self/fd/{stream.fileno()}", name, src_dir_fd=stream.fileno())

    stream.flush()
    try:
        link(path)
    except FileExistsError:
        with temporary_path(path.parent, _DRAFT, link) as draft:
            draft.replace(path)
