"""Where a hunk belongs in a file. Lines match exactly, at an offset if need be."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, takewhile

from .lines import split_lines, with_lf
from .model import Hunk
from .scopes import Outline

_LONGEST_RUN = 32
_UNINDEXED_SEARCHES = 8  # an index costs about as much as this many scans


class Text:
    """A file's lines, with indexes that make each search independent of the file's length."""

    def __init__(self, lines: list[bytes]) -> None:
        self.lines = lines
        self._searches = 0
        self._indexes: dict[int, dict[int, list[int]]] = {}

    @classmethod
    def of(cls, data: bytes) -> Text:
        return cls(split_lines(data))

    @cached_property
    def as_lf(self) -> Text:
        if b"\r" not in b"".join(self.lines):
            return self
        lines = [with_lf(line) for line in self.lines]
        return self if lines == self.lines else Text(lines)

    @cached_property
    def is_crlf(self) -> bool:
        return {_is_crlf(line) for line in self.lines if line.endswith(b"\n")} == {True}

    @cached_property
    def outline(self) -> Outline:
        return Outline(self.lines)

    def admits(self, hunk: Hunk, at: int) -> bool:
        return not hunk.heading or self.outline.admits(hunk, at)

    def has(self, wanted: list[bytes], at: int) -> bool:
        return 0 <= at <= len(self.lines) and self.lines[at : at + len(wanted)] == wanted

    def find(self, wanted: list[bytes]) -> Iterator[int]:
        """Each place that has `wanted`, found through its rarest run of lines.

        Runs are used because in a repetitive file no single line is rare.
        """
        self._searches += 1
        lead, longest = max(enumerate(wanted), key=lambda pair: len(pair[1]))
        if self._searches <= _UNINDEXED_SEARCHES and self.lines.count(longest) <= _LONGEST_RUN:
            places = [at for at, line in enumerate(self.lines) if line == longest]
            return (at - lead for at in places if self.has(wanted, at - lead))
        width = min(1 << len(wanted).bit_length() - 1, _LONGEST_RUN)
        if width not in self._indexes:
            index = self._indexes[width] = {}
            for at, run in enumerate(_runs(self.lines, width)):
                index.setdefault(run, []).append(at)
        options = (self._indexes[width].get(run, []) for run in _runs(wanted, width))
        lead, places = min(enumerate(options), key=lambda option: len(option[1]))
        return (at - lead for at in places if self.has(wanted, at - lead))


def _runs(lines: Sequence[bytes], width: int) -> Iterator[int]:
    return map(hash, zip(*(islice(lines, start, None) for start in range(width))))


@dataclass(frozen=True)
class Misfit:
    """Why a hunk has no place. Without a reason, its lines are just not there."""

    reason: str = ""


def place(hunk: Hunk, text: Text, shift: int) -> int | Misfit:
    """The number of lines above the hunk in `text`. `shift` is the previous hunk's offset."""
    found = _place(hunk, text, shift)
    if found == Misfit() or (isinstance(found, int) and found != hunk.old_start + shift):
        # Line endings may differ where the hunk belongs, and agree in a look-alike elsewhere.
        loose = replace(hunk, lines=tuple((tag, with_lf(line)) for tag, line in hunk.lines))
        differs = loose != hunk or text.as_lf is not text
        if differs and loose.old != loose.new:
            return _place(loose, text.as_lf, shift)
    return found


def _place(hunk: Hunk, text: Text, shift: int) -> int | Misfit:
    expected = hunk.old_start + shift
    if not hunk.old:
        return expected if 0 <= expected <= len(text.lines) else Misfit("the file is too short")
    edge = _edge(hunk, text)
    if edge is not None:
        if text.has(hunk.old, edge[0]):
            return edge[0] if text.admits(hunk, edge[0]) else _look_alike(hunk, edge[0])
        if next(text.find(hunk.old), None) is None:
            return Misfit()
        return Misfit(edge[1])
    for at in (expected, hunk.old_start):
        if text.has(hunk.old, at) and text.admits(hunk, at):
            return at
    places = list(islice((at for at in text.find(hunk.old) if text.admits(hunk, at)), 5))
    if len(places) > 1:
        listed = ", ".join(str(at + 1) for at in places[:4]) + (", ..." if len(places) > 4 else "")
        return Misfit(
            f"its lines match in several places (lines {listed}), and none is the line that it "
            "states. Give it more context, or correct its line number"
        )
    if not places:
        elsewhere = next(text.find(hunk.old), None)
        return Misfit() if elsewhere is None else _look_alike(hunk, elsewhere)
    return _unless_done(hunk, text, places[0], expected)


def _look_alike(hunk: Hunk, at: int) -> Misfit:
    return Misfit(
        f"its lines match only in another definition, at line {at + 1}. Its header says "
        f"`{hunk.heading}`"
    )


def _unless_done(hunk: Hunk, text: Text, found: int, expected: int) -> int | Misfit:
    """`found`, unless it is only a look-alike of a nearer place that has the change."""
    for at in islice(text.find(hunk.new), 4) if len(hunk.new) > 2 else ():
        apart = at + len(hunk.new) <= found or found + len(hunk.old) <= at
        if apart and abs(at - expected) < abs(found - expected) and text.admits(hunk, at):
            return Misfit(
                f"line {at + 1} already has its result, and its old lines match only farther "
                f"away, at line {found + 1}"
            )
    return found


def _edge(hunk: Hunk, text: Text) -> tuple[int, str] | None:
    """The one place for a hunk that extends the file: missing context marks the file's edge."""
    if hunk.new and not hunk.new[-1].endswith(b"\n"):
        return len(text.lines) - len(hunk.old), "it ends the file, but more lines follow its own"
    if all(tag != " " for tag, _ in hunk.lines):
        return None
    if _grows(reversed(hunk.lines)):
        reason = "it adds to the end of the file, but more lines follow its context"
        return len(text.lines) - len(hunk.old), reason
    if hunk.old_start == 0 and _grows(iter(hunk.lines)):
        return 0, "it adds to the start of the file, but other lines come before its context"
    return None


def _grows(lines: Iterator[tuple[str, bytes]]) -> bool:
    tags = [tag for tag, _ in takewhile(lambda line: line[0] != " ", lines)]
    return tags.count("+") > tags.count("-")


@dataclass(frozen=True)
class Edit:
    start: int
    end: int
    lines: list[bytes]


def edit_at(hunk: Hunk, text: Text, at: int, known: bool) -> Edit:
    """What the hunk does at `at`, without its outer context, in the file's own line endings.

    `known` says that this is the very file that the patch was made from.
    """
    found = text.lines[at : at + len(hunk.old)]
    # With no old lines to compare, only the file as a whole shows which endings it uses.
    convert = found != hunk.old if found else not known and text.is_crlf
    crlf = _is_crlf(found[0]) if found else convert
    lines, old = [], iter(found)
    for tag, line in hunk.lines:
        if tag != "+":
            line = next(old)
            crlf = _is_crlf(line) if line.endswith(b"\n") else crlf
        elif convert:
            line = with_lf(line).replace(b"\n", b"\r\n") if crlf else with_lf(line)
        if tag != "-":
            lines.append(line)
    above, below = hunk.margins
    return Edit(at + above, at + len(found) - below, lines[above : len(lines) - below])


def _is_crlf(line: bytes) -> bool:
    return line.endswith(b"\r\n")
