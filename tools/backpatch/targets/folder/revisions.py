"""Telling when an applied patch file has since been revised, renamed or removed."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from pathlib import Path

from ...diff import Patch
from .state import FolderLayer

STANDARD_INPUT = "standard input"
_REVISION = re.compile(r"^v\d+-(?=\d)|[-_.]v\d+(?=\.[a-z])")  # v2-0001-fix.patch, fix-v2.patch
_NUMBER = re.compile(r"^\d+[-_]")


def source_of(patch: Patch) -> str:
    return _absolute(patch.name)


def is_same_file(old: FolderLayer, new: FolderLayer) -> bool:
    return bool(new.source) and layer_source(old) == new.source


def is_gone(layer: FolderLayer) -> bool:
    return bool(layer_source(layer)) and not os.path.exists(layer_source(layer))


def may_be_revised(
    old: FolderLayer, new: FolderLayer, paths: Collection[str], *, is_partly_there: bool = False
) -> bool:
    """Whether `new`, which changes `paths`, seems to take the place of `old`.

    That `old` is gone is not enough, as an image's build may delete each patch after use.
    """
    if is_same_file(old, new):
        return True
    if not new.source or old.files.keys().isdisjoint(paths):
        return False
    was, now = (_REVISION.sub("", Path(path).name) for path in (layer_source(old), new.source))
    is_renumbered = _NUMBER.sub("", was) == _NUMBER.sub("", now)
    return was == now or (is_gone(old) and (is_renumbered or is_partly_there))


def layer_source(layer: FolderLayer) -> str:
    """The name as it was typed stands in if the folder has moved. Release 0.1.0 kept only that."""
    return layer.source if os.path.isdir(os.path.dirname(layer.source)) else _absolute(layer.name)


def _absolute(name: str) -> str:
    """A shell's <(...) gives one name to every patch, as standard input does."""
    if name == STANDARD_INPUT or name.startswith(("/dev/fd/", "/dev/stdin", "/proc/")):
        return ""
    return os.path.join(os.path.realpath(os.path.dirname(name)), os.path.basename(name))
