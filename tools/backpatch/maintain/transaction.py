"""Writing several files so that either all of them change or none does."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from .._util.atomic import replacing


def current_bytes(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def write_all(files: Mapping[Path, bytes | None], root: Path) -> None:
    """Make the changes in order. None deletes a file, and its folders below `root` once empty."""
    with ExitStack() as undo:
        for path, data in files.items():
            old = current_bytes(path)
            if old != data:
                undo.callback(_put, path, old, root)
                _put(path, data, root)
        undo.pop_all()


def _put(path: Path, data: bytes | None, root: Path) -> None:
    if data == current_bytes(path) and data is not None:
        return
    if data is None:
        if path.is_file():
            path.unlink()
        with suppress(OSError):
            for folder in path.parents:
                if root not in folder.parents:
                    break
                folder.rmdir()
        return
    target = path.resolve()  # a link stays a link
    with replacing(target) as stream:
        stream.write(data)
        if target.is_file():
            shutil.copymode(target, stream.name)
