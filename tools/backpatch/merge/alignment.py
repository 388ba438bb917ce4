"""Which line of the release each line of the base is, even where it was edited."""

from __future__ import annotations

import re
from bisect import bisect_left

from .sequences import Difference, Pair, common, unique_pairs
from .source import Source

_PIECE = re.compile(r"[^\W_]+|[^\w\s]")
LEAST_LIKENESS = 0.55
_MOST_COMPARISONS = 40_000
_MOST_EDITED_LINES = 50


class Alignment:
    """Pairs the lines `window.old` of the base with the lines `window.new` of the release.

    Lines that occur once on each side are paired at once, and those between them on demand.
    """

    def __init__(self, base: Source, release: Source, window: Difference) -> None:
        self.base, self.release, self.window = base, release, window
        old, new = window
        found = unique_pairs(
            base.stripped[old.start : old.stop], release.stripped[new.start : new.stop]
        )
        self._anchors = [
            (old.start - 1, new.start - 1),
            *((old[i], new[j]) for i, j in found),
            (old.stop, new.stop),
        ]
        self._counterparts: dict[int, int | None] = dict(self._anchors)
        self._jumps: dict[int, dict[int, int]] = {-1: {}, 1: {}}

    def counterpart(self, line: int) -> int | None:
        """The release's line for a line of the base. The window's edges pair with each other."""
        if line not in self._counterparts and line in self.window.old:
            after = bisect_left(self._anchors, (line, 0))
            (i0, j0), (i1, j1) = self._anchors[after - 1 : after + 1]
            self._counterparts.update(dict.fromkeys(range(i0 + 1, i1)))
            self._counterparts.update(self._pair(range(i0 + 1, i1), range(j0 + 1, j1)))
        return self._counterparts.get(line)

    def same(self, line: int) -> bool:
        """Whether the release has this line, indentation aside."""
        counterpart = self.counterpart(line)
        if counterpart is None or line not in self.window.old:
            return counterpart is not None
        return self.base.stripped[line] == self.release.stripped[counterpart]

    def neighbours(self, span: range) -> Pair:
        """The base's nearest lines above and below that are not blank, or the window's edges."""
        above, below = span.start - 1, span.stop
        while above in self.window.old and not self.base.stripped[above]:
            above -= 1
        while below in self.window.old and not self.base.stripped[below]:
            below += 1
        return above, below

    def gap(self, span: range, *, unedited: bool = False) -> Difference:
        """`span` widened up to the nearest paired lines, and the release's lines between those.

        With `unedited`, lines that the release edited are passed over, unless there are very many.
        """

        def nearest(line: int, step: int) -> Pair:
            pair = self._nearest_pair(line, step)
            for _ in range(_MOST_EDITED_LINES if unedited else 0):
                if self.same(pair[0]):
                    break
                pair = self._nearest_pair(pair[0] + step, step)
            return pair

        (i0, j0), (i1, j1) = nearest(span.start - 1, -1), nearest(span.stop, 1)
        return Difference(range(i0 + 1, i1), range(j0 + 1, j1))

    def _nearest_pair(self, start: int, step: int) -> Pair:
        """The first paired line from `start` on. No stretch without a pair is walked twice."""
        line, jumps = start, self._jumps[step]
        passed = []
        while (counterpart := self.counterpart(line)) is None:
            passed.append(line)
            line = jumps.get(line, line + step)
        jumps.update(dict.fromkeys(passed, line))
        return line, counterpart

    def _pair(self, old: range, new: range) -> list[Pair]:
        a, b = self.base[old], self.release[new]
        if a == b:
            return list(zip(old, new))
        if len(a) * len(b) > _MOST_COMPARISONS:
            pairs = common([_spelling(line) for line in a], [_spelling(line) for line in b])
        else:
            pairs = _most_alike(a, b)
        return [(old[i], new[j]) for i, j in pairs]


def likeness(a: str, b: str) -> float:
    return _overlap(_pieces(a), _pieces(b))


def _spelling(line: str) -> str:
    return line.strip().replace("'", '"')


def _pieces(line: str) -> frozenset[str]:
    return frozenset(_PIECE.findall(_spelling(line)))


def _overlap(a: frozenset[str], b: frozenset[str]) -> float:
    """From 0 to 1. Long words count for more than punctuation."""
    shared = sum(map(len, a & b))
    return 2 * shared / (sum(map(len, a)) + sum(map(len, b))) if shared else 0


def _most_alike(a: list[str], b: list[str]) -> list[Pair]:
    """The ordered pairing with the most likeness. Blank lines and brackets only break ties."""
    pieces = [_pieces(line) for line in b]
    totals = [[0.0] * (len(b) + 1)]
    last_gains = [0.0] * (len(b) + 1)
    for i, line in enumerate(a):
        mine, above, row, gains = _pieces(line), totals[-1], [0.0], [0.0]
        weight = 1.0 if any(map(str.isalnum, line)) else 0.2
        for j, other in enumerate(b):
            gain = 1.1 if line == other else _overlap(mine, pieces[j]) if mine or pieces[j] else 1
            gain = gain * weight if gain >= LEAST_LIKENESS else 0
            # A pair that continues a run, or touches an anchor, beats an equal one that is alone.
            runs = bool(last_gains[j]) + (i == j == 0) + (i + 1 == len(a) and j + 1 == len(b))
            paired = above[j] + gain + 0.05 * runs if gain else 0
            row.append(max(paired, above[j + 1], row[j]))
            gains.append(gain if paired == row[-1] else 0)
        totals.append(row)
        last_gains = gains
    pairs = []
    i, j = len(a), len(b)
    while i and j:
        if totals[i][j] == totals[i - 1][j]:
            i -= 1
        elif totals[i][j] == totals[i][j - 1]:
            j -= 1
        else:
            i, j = i - 1, j - 1
            pairs.append((i, j))
    return pairs[::-1]
