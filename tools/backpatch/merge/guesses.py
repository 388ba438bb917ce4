"""Limits guessing to where a guess is seldom wrong.

A guess places a hunk that touches lines which the release changed. Git calls that a conflict.
The limits were set on benchmarks/backports/tuning.tsv.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

from .draft import Draft
from .hunks import EXACTLY, NEAR, MergeHunk, Splice
from .insertion import adds_definitions
from .sequences import between, common
from .source import Source
from .token_merge import REFORMATTED

# All count the lines removed and added: the first of a hunk, the others of the whole patch.
_MOST_LINES_OF_GUESS = 8
_MOST_LINES_IN_DOUBT = 2  # a patch that replaces one line
_MOST_LINES_IN_SLIGHT_DOUBT = 32
_TEST_OR_PROSE = re.compile(r"(^|/)(tests?/|testing/|docs?/|test_)|\.(md|rst|txt)$")


def refuse_risky_guesses(drafts: Iterable[Draft]) -> None:
    """The patch's code is weighed as a whole, and each test or document by itself."""
    groups: dict[str, list[Draft]] = defaultdict(list)
    for draft in drafts:
        path = draft.release.path
        groups[path if _TEST_OR_PROSE.search(path) else ""].append(draft)
    for group in groups.values():
        splices = [splice for draft in group for splice in draft.splices]
        guesses = [(draft, index) for draft in group for index in _guesses(draft)]
        size = sum(_size(splice.hunk) for splice in splices)
        has_part = any(splice.status == "upstream" for splice in splices)
        for draft, index in guesses:
            splice = draft.splices[index]
            most = _MOST_LINES_IN_SLIGHT_DOUBT if splice.doubt_is_slight else _MOST_LINES_IN_DOUBT
            if splice.doubt and size > most:
                reason = splice.doubt
            elif _is_long(splice.hunk):
                reason = "it is a long hunk, and touches the release's own changes"
            elif len(guesses) > 1:
                reason = f"it is one of {len(guesses)} hunks that touch the release's own changes"
            elif has_part:
                reason = "it touches changed lines, and the release has a part of the patch already"
            else:
                continue
            draft.splices[index] = splice.refused(reason)


def _size(hunk: MergeHunk) -> int:
    """How many lines it removes and adds. One that only moves sideways does not count."""
    return len(set(map(str.strip, hunk.removed)) ^ set(map(str.strip, hunk.added)))


def _is_long(hunk: MergeHunk) -> bool:
    """New functions stand by themselves, however long."""
    return _size(hunk) > _MOST_LINES_OF_GUESS and not adds_definitions(hunk)


def _guesses(draft: Draft) -> list[int]:
    bases = {splice.hunk.base for splice in draft.splices if splice.detail == NEAR}
    changed = {base: _changed_spots(base, draft.release) for base in bases}

    def is_guess(splice: Splice) -> bool:
        hunk, old = splice.hunk, splice.hunk.old
        if not hunk.has_code:
            return False  # a comment in the wrong place does no harm
        if splice.detail == NEAR:  # its neighbours may be blank lines, which match by chance
            return not changed[hunk.base].isdisjoint(range(old.start, old.stop + 1))
        return bool(draft.release.lines) and not splice.detail.startswith(
            (EXACTLY, NEAR, REFORMATTED)
        )

    return [i for i, each in enumerate(draft.splices) if each.status == "placed" and is_guess(each)]


def _changed_spots(base: Source, release: Source) -> set[int]:
    """The spots between the base's lines that lie in or next to an edit of the release's."""
    edits = between(common(base.lines, release.lines), base.span, release.span)
    return {spot for old, _ in edits for spot in range(old.start, old.stop + 1)}
