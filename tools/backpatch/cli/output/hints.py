"""Paths and commands, written so that the user can type them."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from .. import options

if TYPE_CHECKING:
    from ...workspace import Fix


def short_path(path: Path) -> str:
    """The path as short as it can be typed from here."""
    return min(os.path.relpath(path), str(path), key=len)


def command_hint(*words: object) -> str:
    """A command for the user to run next, on the same workspace."""
    folder = options.chosen_folder()
    return f"`{shlex.join(map(str, ['backpatch', *(['-C', folder] if folder else []), *words]))}`"


def next_step(fixes: Iterable[Fix], releases: str) -> str:
    """The next step once a series has changed."""
    command = "test" if any(fix.probe for fix in fixes) else "build"
    return f"Next: {command_hint(command, releases)}."
