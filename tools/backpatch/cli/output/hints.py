"""Paths and commands, written so that the user can type them."""

from __future__ import annotations

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from .. import options

if TYPE_CHECKING:
    pass


def short_path(path: Path) -> str:
    """The path as short as it can be typed from here."""
    return min(os.path.relpath(path), str(path), key=len)


def command_hint(*words: object) -> str:
    """A command for the user to run next, on the same workspace."""
    folder = options.chosen_folder()
    return f"`{shlex.join(map(str, ['backpatch', *(['-C', folder] if folder else []), *words]))}`"
