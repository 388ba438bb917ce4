"""Writing several of a user's files so that all of them change or none does, even if killed."""

from __future__ import annotations

import os
import stat
from collections.abc import Mapping
from pathlib import Path

from ..errors import BackpatchError
from ..tree import File
from . import journal
from .atomic import replacing


def current_bytes(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def write_all(
    files: Mapping[Path, bytes | None],
    root: Path,
    expected: Mapping[Path, bytes | None] | None = None,
) -> None:
    """None deletes a file, and its folders below `root` once empty. A link stays a link.

    Nothing is written unless the `expected` files still hold those bytes.
    """
    root.mkdir(parents=True, exist_ok=True)
    root = root.resolve()
    with journal.held(root):
        for path, data in (expected or {}).items():
            if current_bytes(path) != data:
                raise BackpatchError(
                    f"{path} changed while this command ran, so nothing was written. Run it again."
                )
        changes: dict[str, File | None] = {}
        unlinked = []
        for path, data in files.items():
            target = path.resolve()
            if data == current_bytes(target):
                continue
            if data is None and (path.is_symlink() or root not in target.parents):
                unlinked.append(path)
            elif data is not None and root not in target.parents:
                _write_outside(target, data)
            else:
                file = None if data is None else File(data, os.access(target, os.X_OK))
                changes[target.relative_to(root).as_posix()] = file
        journal.write(root, changes, {})
        for path in unlinked:
            path.unlink()


def _write_outside(target: Path, data: bytes) -> None:
    """A journal names nothing outside its folder, since it may come with someone else's files."""
    with replacing(target) as stream:
        stream.write(data)
        if target.is_file() and os.chmod in os.supports_fd:
            os.chmod(stream.fileno(), stat.S_IMODE(target.stat().st_mode))
