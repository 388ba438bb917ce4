"""Telling when an applied patch file has since been revised, renamed or removed."""

from __future__ import annotations

import os
from collections.abc import Collection
from pathlib import Path

from ...diff import Patch
from .state import FolderLayer

STANDARD_INPUT = "standard input"


def source_of(patch: Patch) -> str:
    return _absolute(patch.name)


def is_same_file(old: FolderLayer, new: FolderLayer) -> bool:
    return bool(new.source) and layer_source(old) == new.source


def may_be_revised(old: FolderLayer, new: FolderLayer, paths: Collection[str]) -> bool:
    """Whether `new`, which changes `paths`, seems to take the place of `old`."""
    if is_same_file(old, new):
        return True
    if not new.source or old.files.keys().isdisjoint(paths):
        return False
    was, now = Path(layer_source(old)), Path(new.source)
    return was.parent != now.parent and was.name == now.name


def layer_source(layer: FolderLayer) -> str:
    """The name as it was typed stands in if the folder has moved. Release 0.1.0 kept only that."""
    return layer.source if os.path.isdir(os.path.dirname(layer.source)) else _absolute(layer.name)


def _absolute(name: str) -> str:
    """A shell's <(...) gives one name to every patch, as standard input does."""
    if name == STANDARD_INPUT or name.startswith(("/dev/fd/", "/dev/stdin", "/proc/")):
        return ""
    return os.path.join(os.path.realpath(os.path.dirname(name)), os.path.basename(name))
