"""Finds the spot for a hunk that only adds lines."""

from __future__ import annotations

import re
from collections import Counter

from .alignment import Alignment
from .hunks import BESIDE, MergeHunk, PlacementError, Splice, reindented
from .source import Language, LineKind, Source, indent_of

_WORD_OR_BRACKET = re.compile(r"\w+|[][(){}]")


def insert(hunk: MergeHunk, alignment: Alignment) -> Splice:
    release, point = alignment.release, hunk.old.start
    above, below = alignment.neighbours(hunk.old)
    gap = alignment.gap(range(above + 1, below)).new
    has_above, has_below = (alignment.counterpart(line) is not None for line in (above, below))
    if has_above and not hunk.base.continues(point):
        has_above = _ends_same_statement(above, alignment)
    standalone = adds_definitions(hunk)
    if not has_above and not has_below and not standalone:
        raise PlacementError("the release lacks the code on both sides of the added lines")
    if not has_below and _binds_below(hunk):
        raise PlacementError("the release lacks the code that the added lines belong to")

    lines = _indented(hunk, alignment)
    spots = [j for j in range(gap.start, gap.stop + 1) if _fits(hunk, lines, release, j)]
    if not spots:
        raise PlacementError("the release has another structure where the patch adds lines")
    how, from_above = BESIDE, has_above
    if has_above == has_below and any(map(release.is_code, range(spots[0], spots[-1]))):
        if not standalone:
            raise PlacementError(
                "the release has other lines at the same spot, and the order may matter"
            )
        how, from_above = "as a whole definition, after the release's own", False
    wanted = gap.start + (point - above - 1) if from_above else gap.stop - (below - point)
    spot = min(spots, key=lambda j: abs(j - wanted))
    return Splice(hunk, release, range(spot, spot), lines, how)


def _ends_same_statement(line: int, alignment: Alignment) -> bool:
    """A closing bracket, or a last argument, may be paired with another statement's by chance."""
    base, counterpart = alignment.base, alignment.counterpart(line)
    if counterpart is None or line not in alignment.window.old or not base.continues(line):
        return True
    statement = alignment.release.whole_statements(range(counterpart, counterpart + 1))
    return alignment.counterpart(base.whole_statements(range(line, line)).start) in statement


def check_wrapping(splice: Splice, alignment: Alignment) -> None:
    """Inside a statement, the spot is wrong if the release has code on the other side of it."""
    base, release, point = splice.hunk.base, splice.release, splice.span.start
    above, below = alignment.neighbours(splice.hunk.old)
    gap = alignment.gap(range(above + 1, below), unedited=True)
    upper, lower = range(gap.old.start, above + 1), range(below, gap.old.stop)
    before, after = range(gap.new.start, point), range(point, gap.new.stop)

    def words(source: Source, span: range) -> Counter[str]:
        return Counter(_WORD_OR_BRACKET.findall("".join(source[span])))

    went_down = (words(base, upper) - words(release, before)) & (
        words(release, after) - words(base, lower)
    )
    went_up = (words(base, lower) - words(release, after)) & (
        words(release, before) - words(base, upper)
    )
    if went_down or went_up:
        raise PlacementError("the release wraps this statement differently")


def _binds_below(hunk: MergeHunk) -> bool:
    """A decorator or a comment is about the line that follows it."""
    patched = hunk.patched
    last = patched.whole_statements(hunk.new[-1:]).start
    decorates = patched.language is Language.PYTHON and patched.stripped[last].startswith("@")
    return decorates or patched.kinds[last] is LineKind.COMMENT


def adds_definitions(hunk: MergeHunk) -> bool:
    """Whether it adds only whole functions and classes, whose order does not matter."""
    patched, new = hunk.patched, hunk.new
    inside = {
        line
        for each in patched.definitions
        if new.start <= each.lines.start and each.lines.stop <= new.stop
        for line in each.lines
    }
    return bool(inside) and all(line in inside for line in patched.statements(new))


def _indented(hunk: MergeHunk, alignment: Alignment) -> list[str]:
    """The added lines, moved sideways as far as the release moved their block."""
    base, patched, release = hunk.base, hunk.patched, alignment.release
    # Only statements show a block's depth. A comment or a wrapped line may stand anywhere.
    statements = [] if base.continues(hunk.old.start) else patched.statements(hunk.new)
    own = statements or [i for i in hunk.new if patched.stripped[i]]
    depth = min(map(patched.depth, own), default=0)

    def shows_depth(line: int) -> bool:
        return base.kinds[line] is LineKind.STATEMENT if statements else bool(base.stripped[line])

    above, below = alignment.neighbours(hunk.old)
    window = alignment.window.old
    upwards = range(above, window.start - 1, -1)
    earlier = (i for i in upwards if shows_depth(i) and base.depth(i) <= depth)
    sibling = (
        [below] if below in window and shows_depth(below) and base.depth(below) == depth else []
    )
    first = next(earlier, None)
    for line in [*([first] if first is not None else []), *sibling, *earlier]:
        counterpart = alignment.counterpart(line)
        if counterpart is not None:
            if statements:
                counterpart = release.whole_statements(range(counterpart, counterpart)).start
            if not statements or release.kinds[counterpart] is LineKind.STATEMENT:
                indents = indent_of(base.lines[line]), indent_of(release.lines[counterpart])
                return reindented(hunk.added, *indents)
    return hunk.added


def _fits(hunk: MergeHunk, lines: list[str], release: Source, spot: int) -> bool:
    """Whether the lines can stand here without cutting a statement or a block in two."""
    base, point = hunk.base, hunk.old.start
    inner = base.continues(point)
    if inner != release.continues(spot) or (inner and base.kinds[point] != release.kinds[spot]):
        return False
    if release.language is not Language.PYTHON or inner:
        return True
    added = [i - hunk.new.start for i in hunk.patched.statements(hunk.new)]
    if not added:
        return True
    depth = min(len(indent_of(lines[i])) for i in added)
    theirs = min(hunk.patched.depth(hunk.new[i]) for i in added)
    (before, after), (was_before, was_after) = _sides(release, spot), _sides(base, point)
    if after is not None and release.depth(after) > depth:
        return was_after is not None and base.depth(was_after) > theirs
    if before is not None and release.stripped[before].startswith("@"):
        return was_before is not None and base.stripped[was_before].startswith("@")
    return True


def _sides(source: Source, spot: int) -> tuple[int | None, int | None]:
    """The statements before and after a spot."""
    before, after = (
        next((i for i in lines if source.kinds[i] is LineKind.STATEMENT), None)
        for lines in (range(spot - 1, -1, -1), range(spot, len(source.lines)))
    )
    return before, after
