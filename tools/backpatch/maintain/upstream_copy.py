"""A commit that does not merge yet, kept as a patch for no release that holds its files whole.

So `edit` and `port` can merge from it, with no clone at hand.
"""

from __future__ import annotations

import sys

from ..diff import Message, Patch, apply_patch, format_patch
from ..tree import Changes, File, MemoryTree, Tree
from ..workspace import PatchFile
from .stack import StackedFix

FILE_NAME = "upstream.patch"


def is_upstream_copy(variant: PatchFile) -> bool:
    return not variant.releases.parts and variant.file.endswith(FILE_NAME)


def format_upstream_copy(message: Message, base: Tree, changes: Changes) -> bytes:
    return format_patch(message, base, changes, context=sys.maxsize // 4)


def upstream_layer(copy: Patch) -> StackedFix:
    """The commit, on the files that it was written against."""
    files = {
        file.old_path: File(b"".join(line for hunk in file.hunks for line in hunk.old))
        for file in copy.files()
        if file.old_path
    }
    base = MemoryTree(files)
    return StackedFix(copy.commits[0].message, base, apply_patch(copy, base))
