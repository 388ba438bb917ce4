"""The exact patch engine: read a patch, work out its paths, and return what it changes."""

from backpatch.diff.application import apply_patch, is_applied, undo_patch
from backpatch.diff.conflict import Conflict
from backpatch.diff.formatting import format_patch
from backpatch.diff.location import locate, strip_paths
from backpatch.diff.model import Commit, FilePatch, Hunk, Message, Patch
from backpatch.diff.parser import parse_patch, read_patch

__all__ = [
    "Commit",
    "Conflict",
    "FilePatch",
    "Hunk",
    "Message",
    "Patch",
    "apply_patch",
    "format_patch",
    "is_applied",
    "locate",
    "parse_patch",
    "read_patch",
    "strip_paths",
    "undo_patch",
]
