"""Decides whether the release has a hunk already."""

from __future__ import annotations

import re

from .alignment import Alignment
from .hunks import MergeHunk, PlacementError, Splice, distinctive_lines
from .source import WORD, Source

_LAYOUT = re.compile(r"""[\s,\\'"]""")
_MOST_LINES = 1000


def already_there(hunk: MergeHunk, alignment: Alignment) -> Splice | None:
    """The release has the hunk's result where the hunk belongs."""
    base, release = hunk.base, alignment.release
    gap = alignment.gap(hunk.old, unedited=True)
    if gap.old == hunk.old and release[gap.new] == hunk.added:
        found: int | None = gap.new.start
    elif any(map(WORD.search, hunk.added)) and not list(base.find(hunk.added, gap.old)):
        found = next(release.find(hunk.added, gap.new), None)
    else:
        return None
    if found is None or _only_rewrapped(hunk, release, gap.new):
        return None
    result = range(found, found + len(hunk.new))
    kept = (i for i in hunk.old if alignment.same(i) and WORD.search(base.lines[i]))
    if any(alignment.counterpart(i) not in result for i in kept):
        return None
    return Splice(hunk, release, result[:0], [], "already there", "upstream")


def _only_rewrapped(hunk: MergeHunk, release: Source, span: range) -> bool:
    """Whether the removed code is still there. Its lines may look like the added ones by chance."""

    def squeezed(lines: list[str]) -> str:
        return _LAYOUT.sub("", "".join(lines))

    removed = squeezed(hunk.removed)
    return removed not in squeezed(hunk.added) and removed in squeezed(release[span])


def check_not_repeated(splice: Splice, alignment: Alignment) -> None:
    """The release may have the added code with other line breaks, brackets or quotes."""
    hunk, base, release = splice.hunk, alignment.base, alignment.release
    above, below = alignment.neighbours(hunk.old)
    gap = alignment.gap(range(above + 1, below), unedited=True)
    if splice.status != "placed" or not hunk.has_code or max(map(len, gap)) > _MOST_LINES:
        return

    def words(lines: list[str]) -> str:
        return "".join(f" {word} " for line in lines for word in WORD.findall(line))

    added = words(hunk.added)
    if added and words(release[gap.new]).count(added) > words(base[gap.old]).count(added):
        raise PlacementError("the release has this code already, in another form")


def check_gone(splice: Splice) -> None:
    """A hunk is not there while its function has the removed lines in another place."""
    hunk, base, release = splice.hunk, splice.hunk.base, splice.release
    distinct = distinctive_lines(hunk.removed, hunk.added)
    removed = [base.lines[i] for i in hunk.old if base.is_code(i) and base.stripped[i] in distinct]
    if not removed or hunk.moves:
        return
    name = "".join(each.name for each in base.around(hunk.old)[-1:])

    def count(source: Source, line: str) -> int:
        scopes = [each.lines for each in source.named(name)] if name else [source.span]
        return sum(1 for scope in scopes for _ in source.find([line], scope))

    if all(count(release, line) > count(hunk.patched, line) for line in removed):
        raise PlacementError(f"the release has `{removed[0].strip()}` in another place")
