"""Telling a look-alike from the real place, for a patch whose headings do not."""

from __future__ import annotations

from dataclasses import replace
from itertools import groupby

from ..tree import Overlay, Tree
from .application import apply_patch
from .binary import has_id
from .formatting import USUAL_CONTEXT
from .matching import Text, place
from .model import FilePatch, Hunk, Patch
from .scopes import could_be_anywhere, headed


def lacks_headings(patch: Patch) -> bool:
    return any(could_be_anywhere(hunk) for file in patch.files() for hunk in file.hunks)


def with_headings(patch: Patch, base: Tree, result: Tree | None = None) -> Patch:
    """The patch, with each hunk naming the definitions around it in the tree that it is for."""
    after = result or Overlay(base, apply_patch(patch, base))

    def head(file: FilePatch) -> FilePatch:
        old, new = base.read(file.old_path or file.path), after.read(file.path)
        if not (old and new):
            return file
        texts = Text.of(old.data), Text.of(new.data)
        return replace(file, hunks=tuple(_headed(hunk, *texts) for hunk in file.hunks))

    return patch.map_files(head)


def has_unfixed_twin(patch: Patch, tree: Tree, *, trust_headings: bool = True) -> bool:
    """Whether a hunk that seems to be applied may be meant for other code, which has the bug.

    A heading is the same for overloads, and for the branches of one function. A hunk with more
    than the usual context was given that to tell it from those.
    """
    for file in patch.files():
        hunks = [
            hunk
            for hunk in file.hunks
            if (could_be_anywhere(hunk) if trust_headings else max(hunk.margins) <= USUAL_CONTEXT)
        ]
        found = tree.read(file.path) if hunks else None
        if found and not has_id(found.data, file.new_id):
            text = Text.of(found.data)
            for hunk in hunks:
                for lines in _near_first_change(hunk):
                    if any(text.admits(hunk, at) for at in text.find(lines)):
                        return True
    return False


def _headed(hunk: Hunk, old: Text, new: Text) -> Hunk:
    bare = replace(hunk, heading="")
    old_start, new_start = place(bare, old, 0), place(bare.reversed(), new, 0)
    if not (isinstance(old_start, int) and isinstance(new_start, int)):
        return hunk
    placed = replace(hunk, old_start=old_start, new_start=new_start)
    return replace(hunk, heading=headed(placed, old.outline, new.outline).heading)


def _near_first_change(hunk: Hunk) -> list[list[bytes]]:
    """The old lines of the change with the context above it, and with the context below it."""
    runs = [list(run) for _, run in groupby(hunk.lines, lambda line: line[0] == " ")]
    if hunk.lines[0][0] != " ":
        runs.insert(0, [])
    above, removed, below = ([line for tag, line in run if tag != "+"] for run in [*runs, []][:3])
    if not removed:
        return [above + below[:1], above[-1:] + below] if above and below else []
    near = [above[-2:] + removed, removed + below[:2]]
    # What the change itself leaves behind is no twin.
    return [lines for lines in near if next(Text(hunk.new).find(lines), None) is None]
