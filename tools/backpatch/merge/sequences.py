"""Differences between two sequences, of lines or of tokens."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

Pair = tuple[int, int]

# The table of a longest common subsequence takes one bit for each pair of items.
_MOST_TABLE_BITS = 1 << 24


class Difference(NamedTuple):
    """The items `old` of one sequence became the items `new` of the other."""

    old: range
    new: range


def common(a: Sequence[str], b: Sequence[str]) -> list[Pair]:
    """Indices of equal items, in order. Items that occur once on each side are paired first."""
    pairs: list[Pair] = []
    pending = [Difference(range(len(a)), range(len(b)))]
    while pending:
        old, new = pending.pop()
        while old and new and a[old[0]] == b[new[0]]:
            pairs.append((old[0], new[0]))
            old, new = old[1:], new[1:]
        while old and new and a[old[-1]] == b[new[-1]]:
            pairs.append((old[-1], new[-1]))
            old, new = old[:-1], new[:-1]
        if old and new:
            left, right = a[old.start : old.stop], b[new.start : new.stop]
            anchors = unique_pairs(left, right) or _unique_runs(left, right)
            found = [(old[i], new[j]) for i, j in anchors or longest_common(left, right)]
            pairs += found
            if anchors:
                pending += between(found, old, new)
    return sorted(pairs)


def _unique_runs(a: Sequence[str], b: Sequence[str]) -> list[Pair]:
    """In a table of few values no item is unique, but a run is. A long table needs long runs."""
    for width in (64, 16) if len(a) > 1000 else (16,):
        runs = (["\0".join(x[i : i + width]) for i in range(len(x) - width + 1)] for x in (a, b))
        if pairs := unique_pairs(*runs):
            return pairs
    return []


def between(pairs: Iterable[Pair], old: range, new: range) -> Iterator[Difference]:
    """What `pairs` leave unpaired of two ranges."""
    i0, j0 = old.start, new.start
    for i, j in [*pairs, (old.stop, new.stop)]:
        if i > i0 or j > j0:
            yield Difference(range(i0, i), range(j0, j))
        i0, j0 = i + 1, j + 1


def unique_pairs(a: Sequence[str], b: Sequence[str]) -> list[Pair]:
    """The longest ordered chain of items that occur once on each side and hold a word."""
    in_a, in_b = Counter(a), Counter(b)
    index = {item: j for j, item in enumerate(b) if in_b[item] == 1 == in_a[item]}
    tails: list[int] = []
    chains: list[list[Pair]] = []
    for i, item in enumerate(a):
        if item in index and any(map(str.isalnum, item)):
            length = bisect_left(tails, index[item])
            if length == len(tails):
                chains.append([])
            tails[length : length + 1] = [index[item]]
            chains[length].append((i, index[item]))
    chain: list[Pair] = []
    for ends in reversed(chains):
        earlier = bisect_left(ends, chain[-1]) if chain else len(ends)
        chain.append(ends[earlier - 1])
    return chain[::-1]


def longest_common(a: Sequence[str], b: Sequence[str]) -> list[Pair]:
    """A longest common subsequence, a row of the table per integer. Huge inputs are halved."""
    if len(a) * len(b) > _MOST_TABLE_BITS:
        i, j = len(a) // 2, len(b) // 2
        rest = [(i + x, j + y) for x, y in longest_common(a[i:], b[j:])]
        return longest_common(a[:i], b[:j]) + rest
    masks = dict.fromkeys(a, 0)
    for j, item in enumerate(b):
        if item in masks:
            masks[item] |= 1 << j
    full = (1 << len(b)) - 1
    rows = [full]  # a clear bit marks a column where the length grows
    for item in a:
        hits = rows[-1] & masks[item]
        rows.append(((rows[-1] + hits) | (rows[-1] - hits)) & full)
    pairs = []
    i, j = len(a), len(b)
    while i and j:
        if rows[i] >> (j - 1) & 1:
            j -= 1
        else:
            i -= 1
            if rows[i] >> (j - 1) & 1:
                j -= 1
                pairs.append((i, j))
    return pairs[::-1]


def slides(edit: Difference, a: Sequence[str], b: Sequence[str], room: range) -> list[Difference]:
    """Every way to write a pure insertion or deletion within `room` of `a`, from top to bottom."""
    old, new = edit
    if old and new:
        return [edit]
    items, run = (a, old) if old else (b, new)
    up = down = 0
    while old.start - up > room.start and items[run.start - up - 1] == items[run.stop - up - 1]:
        up += 1
    while old.stop + down < room.stop and items[run.start + down] == items[run.stop + down]:
        down += 1
    return [Difference(shifted(old, by), shifted(new, by)) for by in range(-up, down + 1)]


def shifted(span: range, by: int) -> range:
    return range(span.start + by, span.stop + by)


def overlap(a: range, b: range) -> bool:
    return a.start < b.stop and b.start < a.stop


def spanning(first: range, second: range) -> range:
    return range(min(first.start, second.start), max(first.stop, second.stop))


def joined(first: Difference, second: Difference) -> Difference:
    return Difference(spanning(first.old, second.old), spanning(first.new, second.new))
