"""Decides whether a hunk is independent of what the release changed right beside it."""

from __future__ import annotations

from backpatch.merge.alignment import LEAST_LIKENESS, Alignment, likeness
from backpatch.merge.hunks import Hunk, Misfit, Splice, telling
from backpatch.merge.source import WORD, Kind, Language


def check_drift(splice: Splice, alignment: Alignment) -> None:
    """Raises Misfit where two edits that do not overlap may still be about the same thing."""
    hunk, base = splice.hunk, splice.hunk.base
    above, below = alignment.neighbours(hunk.old)
    gap = alignment.gap(range(above + 1, below), unedited=True)
    images = set(map(alignment.image, gap.old))
    release = alignment.release
    foreign = [j for j in gap.new if j not in images and release.is_code(j)]
    edited = [i for i in gap.old if base.is_code(i) and not alignment.same(i)]
    missing = [i for i in (above, below) if i in edited and alignment.image(i) is None]

    if _in_string(hunk):
        # No check can read a string, and its sentences run across lines.
        if foreign or any(i in hunk.old for i in edited):
            raise Misfit("the release changed the same passage of this string")
        return
    if hunk.moves and (foreign or edited):
        raise Misfit("the patch moves code away from lines that the release changed")
    if repeated := telling(hunk.added, hunk.removed) & {release.stripped[j] for j in foreign}:
        raise Misfit(f"the release has its own `{min(repeated)}` here")
    for line in missing:
        text = base.stripped[line]
        if line == above and text.endswith((":", "{")):
            head = base.stripped[base.whole_statements(range(line, line)).start]
            raise Misfit(f"the hunk starts the block `{head}`, which the release lacks or rewrote")
        if base.kinds[line] is Kind.STATEMENT and any(
            likeness(text, own) >= LEAST_LIKENESS
            for own in hunk.removed + hunk.added
            if WORD.search(own)
        ):
            raise Misfit(f"the hunk goes with `{text}`, which the release lacks")


def _in_string(hunk: Hunk) -> bool:
    source, span = (hunk.base, hunk.old) if hunk.old else (hunk.patched, hunk.new)
    return source.language is Language.PYTHON and all(source.kinds[i] is Kind.QUOTED for i in span)
