"""Explain why a patch does not fit."""

from __future__ import annotations

from collections import defaultdict

from ..errors import Finding
from .lines import shown, with_lf
from .matching import Text
from .model import Hunk

_SHOWN_LINES = 40
_COMPARED_LINES = 300


class Conflict(Finding):
    """`patch` does not fit `path`. `hunk` counts from 1, and is None for the file as a whole."""

    def __init__(
        self, patch: str, path: str, problem: str, hunk: int | None = None, detail: str = ""
    ) -> None:
        self.patch, self.path, self.problem, self.hunk = patch, path, problem, hunk
        self.detail = detail
        super().__init__(patch, path, problem, hunk, detail)

    def __str__(self) -> str:
        return f"{self.patch}: {self.path}: {self.problem}\n{self.detail}".rstrip()


def nearest_place(hunk: Hunk, text: Text, expected: int) -> str:
    """The part of the file most like the hunk's old lines, with the lines that differ."""
    if len(hunk.new) > 2 and (done := next(text.find(hunk.new), None)) is not None:
        return f"  Line {done + 1} already has this hunk's result."
    wanted = hunk.old[:_COMPARED_LINES]
    at = _best_start(wanted, text.lines, expected)
    if at is None:
        lines = [_row("-", None, line) for line in wanted[:_SHOWN_LINES]]
        return "\n".join(["  The file has none of the lines that the patch expects:", *lines])
    title = f"  The nearest place is line {at + 1} (- the patch expects, + the file has):"
    return "\n".join([title, *_comparison(wanted, text.lines, at)])


def _best_start(wanted: list[bytes], lines: list[bytes], expected: int) -> int | None:
    """Each shared line votes for where the hunk would start. Rare lines count for more."""
    places: dict[bytes, list[int]] = {}
    for at, line in enumerate(lines):
        places.setdefault(line.strip(), []).append(at)
    votes: dict[int, float] = defaultdict(float)
    for lead, line in enumerate(wanted):
        found = places.get(line.strip(), [])
        for at in found[:1000] if line.strip() else ():
            votes[max(at - lead, 0)] += 1 + 1 / len(found)
    if not votes:
        return expected if 0 <= expected < len(lines) and len(wanted) < 3 else None
    return max(votes, key=lambda at: (votes[at], -abs(at - expected)))


def _comparison(wanted: list[bytes], lines: list[bytes], at: int) -> list[str]:
    from difflib import SequenceMatcher

    slack = 10  # the file may have gained lines in the middle
    first = max(at - slack, 0)
    found = lines[first : at + len(wanted) + slack]
    old_keys, keys = ([b"".join(line.split()) for line in side] for side in (wanted, found))
    steps = SequenceMatcher(None, old_keys, keys, autojunk=False).get_opcodes()
    rows = []
    for number, (kind, old_start, old_end, start, end) in enumerate(steps):
        if kind != "equal" and len(steps) == 1:
            start, end = at - first, min(at - first + len(wanted), end)
        elif kind != "equal" and number == 0:
            start = max(end - (old_end - old_start), start)
        elif kind != "equal" and number == len(steps) - 1:
            end = min(start + old_end - old_start, end)
        ours, theirs = wanted[old_start:old_end], list(enumerate(found[start:end], first + start))
        if kind != "equal":
            rows += [_row("-", None, line) for line in ours]
            rows += [_row("+", *pair) for pair in theirs]
            continue
        for line, (index, other) in zip(ours, theirs):
            if with_lf(line) == with_lf(other):
                rows.append(_row(" ", index, other))
            else:
                rows += [_row("-", None, line), _row("+", index, other, "only white space differs")]
    skip = max(next((n for n, row in enumerate(rows) if row[2] != " "), 0) - 10, 0)
    return rows[skip : skip + _SHOWN_LINES] + (
        ["    ..."] if len(rows) > skip + _SHOWN_LINES else []
    )


def _row(mark: str, index: int | None, line: bytes, remark: str = "") -> str:
    remark = remark if line.endswith(b"\n") else "no newline at the end"
    number = "" if index is None else index + 1
    return f"  {mark} {number:>5} | {shown(line)}".rstrip(" ") + (f"  ({remark})" if remark else "")
