"""Limits guessing to small patches, where a guess is seldom wrong.

A guess places a hunk that touches lines which the release changed. Git calls that a conflict.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

from .draft import Draft
from .hunks import EXACTLY, NEAR, Splice
from .imports import AS_IMPORTS
from .sequences import between, common
from .source import Source
from .token_merge import REFORMATTED

# Lines removed and added. benchmarks/backports/tuning.tsv has the cases that these were set on.
_MOST_LINES = 30
_MOST_LINES_WITH_IMPORTS = 10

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
        size = sum(len(splice.hunk.old) + len(splice.hunk.new) for splice in splices)
        has_part = any(splice.status == "upstream" for splice in splices)
        for draft, index in guesses:
            splice = draft.splices[index]
            if len(guesses) > 1:
                risk = f"{len(guesses)} of the patch's hunks do"
            elif has_part:
                risk = "the release has a part of the patch already"
            elif size > (_MOST_LINES_WITH_IMPORTS if splice.detail == AS_IMPORTS else _MOST_LINES):
                risk = f"the patch is too large to guess at ({size} lines)"
            else:
                continue
            reason = f"it touches lines that the release changed, and {risk}"
            draft.splices[index] = splice.refused(reason)


def _guesses(draft: Draft) -> list[int]:
    bases = {splice.hunk.base for splice in draft.splices if splice.detail == NEAR}
    changed = {base: _changed_spots(base, draft.release) for base in bases}

    def is_guess(splice: Splice) -> bool:
        old = splice.hunk.old
        if splice.detail == NEAR:  # its neighbours may be blank lines, which match by chance
            return not changed[splice.hunk.base].isdisjoint(range(old.start, old.stop + 1))
        return bool(draft.release.lines) and not splice.detail.startswith(
            (EXACTLY, NEAR, REFORMATTED)
        )

    return [i for i, each in enumerate(draft.splices) if each.status == "placed" and is_guess(each)]


def _changed_spots(base: Source, release: Source) -> set[int]:
    """The spots between the base's lines that lie in or next to an edit of the release's."""
    edits = between(common(base.lines, release.lines), base.span, release.span)
    return {spot for old, _ in edits for spot in range(old.start, old.stop + 1)}
