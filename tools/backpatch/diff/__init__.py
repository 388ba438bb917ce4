"""The exact patch engine: read a patch, work out its paths, and return what it changes."""

from .application import apply_patch, is_applied, undo_patch
from .conflict import Conflict
from .formatting import format_file_patch, format_patch
from .listing import read_patches
from .location import locate, strip_paths
from .model import Commit, FilePatch, Hunk, Message, Patch
from .parser import parse_patch, read_patch

__all__ = [
    "Commit",
    "Conflict",
    "FilePatch",
    "Hunk",
    "Message",
    "Patch",
    "apply_patch",
    "format_file_patch",
    "format_patch",
    "is_applied",
    "locate",
    "parse_patch",
    "read_patch",
    "read_patches",
    "strip_paths",
    "undo_patch",
]
