"""Writing a file so that readers see all of it or none."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from .leftovers import temporary_path


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with temporary_path(path.parent, ".backpatch-{}.part", Path.touch) as draft:
            with draft.open("wb") as stream:
                yield stream
            draft.replace(path)
    except OSError as error:
        if error.filename is None or os.fspath(error.filename).endswith(".part"):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


def write_file(path: Path, data: bytes) -> None:
    with replacing(path) as stream:
        stream.write(data)
