"""Decides whether a hunk is independent of what the release changed right beside it."""

from __future__ import annotations

from .alignment import LEAST_LIKENESS, Alignment, likeness
from .hunks import NEAR, MergeHunk, PlacementError, Splice
from .insertion import adds_definitions
from .source import WORD, Language, LineKind, Source, indent_of

_NESTING = "the release nests these lines differently"


def check_drift(splice: Splice, alignment: Alignment) -> None:
    """Raises PlacementError where edits that do not overlap may be about the same thing."""
    hunk, base, release = splice.hunk, alignment.base, alignment.release
    above, below = alignment.neighbours(hunk.old)
    gap = alignment.gap(range(above + 1, below), unedited=True)
    counterparts = set(map(alignment.counterpart, gap.old))
    release_only = [j for j in gap.new if j not in counterparts and release.is_code(j)]
    edited = [i for i in gap.old if base.is_code(i) and not alignment.same(i)]

    if _in_string(hunk):
        # No check can read a string, and its sentences run across lines.
        passage = hunk.old or (hunk.old.start - 1, hunk.old.start)
        if release_only or any(i in passage for i in edited):
            raise PlacementError("the release changed the same passage of this string")
        return
    for line in above, below:
        if line in edited and alignment.counterpart(line) is None:
            _check_missing(hunk, line)
    if splice.detail == NEAR:
        return
    if _nested_differently(hunk, alignment):
        raise PlacementError(_NESTING)
    if hunk.moves and (release_only or edited):
        raise PlacementError("the patch moves code away from lines that the release changed")


def check_depth(splice: Splice, alignment: Alignment) -> None:
    """A statement that follows another in the patch must stand in the same block as that one."""
    hunk, base, patched = splice.hunk, alignment.base, splice.hunk.patched
    added = patched.statements(hunk.new)
    if base.language is not Language.PYTHON or not added:
        return
    depth = min(map(patched.depth, added))
    shift = 0
    if splice.status != "upstream":
        if any(base.depth(i) <= depth for i in base.statements(hunk.old)):
            return  # the lines that it replaces show the block
        opening = splice.release.opening(splice.span.start)
        written = Source(base.path, "".join([opening, *splice.lines]))
        statements = written.statements(range(1, len(written.lines)))
        shift = min(map(written.depth, statements), default=depth) - depth
    if not shift and adds_definitions(hunk):
        return
    sibling = base.statement_above(hunk.old.start)
    while sibling is not None and base.depth(sibling) > depth:
        sibling = base.parents[sibling]
    if sibling is None or base.depth(sibling) != depth or sibling not in alignment.window.old:
        return
    counterpart = alignment.counterpart(sibling) if alignment.same(sibling) else None
    if counterpart is not None and alignment.release.depth(counterpart) != depth + shift:
        raise PlacementError(_NESTING)


def doubt_about(splice: Splice, alignment: Alignment) -> str:
    """Why a hunk that fits may need adapting. A neighbour that the release lacks is no reason."""
    hunk, release = splice.hunk, alignment.release
    above, below = alignment.neighbours(hunk.old)
    if _in_string(hunk):
        return "the release changed this string"
    edited = alignment.counterpart(below) is not None and not alignment.same(below)
    if edited and hunk.base.is_code(below):
        if (count := len(hunk.patched.statements(hunk.new))) > 1:
            return f"its {count} statements touch code that the release edited"
        return "the release edited the line that follows"
    between = alignment.gap(range(above + 1, below)).new
    if not hunk.old and any(map(release.is_code, between)) and not adds_definitions(hunk):
        return "the release has lines of its own at the same spot"
    return ""


def _check_missing(hunk: MergeHunk, line: int) -> None:
    """`line` is next to the hunk in the base, and the release lacks it."""
    base, text = hunk.base, hunk.base.stripped[line]
    if line < hunk.old.start and text.endswith((":", "{")):
        head = base.stripped[base.whole_statements(range(line, line)).start]
        raise PlacementError(
            f"the hunk starts the block `{head}`, which the release lacks or rewrote"
        )
    if base.kinds[line] is LineKind.STATEMENT and any(
        likeness(text, own) >= LEAST_LIKENESS
        for own in hunk.removed + hunk.added
        if WORD.search(own)
    ):
        raise PlacementError(f"the hunk goes with `{text}`, which the release lacks")


def _nested_differently(hunk: MergeHunk, alignment: Alignment) -> bool:
    """Whether the release moved the hunk's lines and their neighbours sideways, but not as one."""
    base, release = alignment.base, alignment.release
    above, below = alignment.neighbours(hunk.old)
    depth = next((len(indent_of(line)) for line in hunk.removed + hunk.added if line.strip()), 0)
    shifts = {
        release.depth(counterpart) - base.depth(line)
        for line in range(above, below + 1)
        if line in alignment.window.old and base.kinds[line] is LineKind.STATEMENT
        if line != above or base.depth(line) <= depth  # the end of an inner block tells nothing
        if (counterpart := alignment.counterpart(line)) is not None and alignment.same(line)
    }
    return len(shifts) > 1


def _in_string(hunk: MergeHunk) -> bool:
    source, span = (hunk.base, hunk.old) if hunk.old else (hunk.patched, hunk.new)
    return source.language is Language.PYTHON and all(
        source.kinds[i] is LineKind.QUOTED for i in span
    )
