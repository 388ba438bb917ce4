"""A patch's hunks, and the splice in the release that each one becomes."""

from __future__ import annotations

from dataclasses import dataclass, replace

from .result import Status
from .sequences import Difference, between, common, joined, slides
from .source import LineKind, Source, indent_of

EXACTLY = "exactly"
NEAR = "near lines that the release changed"
BESIDE = "beside lines that the release changed"

_MOST_SLIDES = 100


class PlacementError(Exception):
    """A hunk does not fit where it was tried. The message says why."""


@dataclass(frozen=True)
class MergeHunk:
    """One run of changed lines, without context."""

    base: Source
    patched: Source
    edit: Difference
    # Where the lines around it repeat its own, the other ways to write the same change.
    variants: tuple[Difference, ...] = ()
    moves: bool = False  # another hunk adds a line that this one removes

    @property
    def old(self) -> range:
        return self.edit.old

    @property
    def new(self) -> range:
        return self.edit.new

    @property
    def removed(self) -> list[str]:
        return self.base[self.old]

    @property
    def added(self) -> list[str]:
        return self.patched[self.new]

    @property
    def has_code(self) -> bool:
        return any(map(self.base.is_code, self.old)) or any(map(self.patched.is_code, self.new))

    def applied_to(self, span: range) -> list[str]:
        """The base's lines `span` after this hunk, without the patch's other hunks."""
        above, below = range(span.start, self.old.start), range(self.old.stop, span.stop)
        return self.base[above] + self.added + self.base[below]

    def forms(self) -> list[MergeHunk]:
        return [self, *(replace(self, edit=edit, variants=()) for edit in self.variants)]

    def joined(self, other: MergeHunk) -> MergeHunk:
        edit, moves = joined(self.edit, other.edit), self.moves or other.moves
        return MergeHunk(self.base, self.patched, edit, moves=moves)


@dataclass(frozen=True)
class Splice:
    """`lines` take the place of the lines `span` of the release."""

    hunk: MergeHunk
    release: Source
    span: range
    lines: list[str]
    detail: str
    status: Status = "placed"
    doubt: str = ""  # why maintainers often do something else with such a hunk
    doubt_is_slight: bool = False

    def trimmed(self) -> Splice:
        """Without the lines at either end that it leaves as they are."""
        lines, span = self.lines, self.span
        if lines == self.release[span]:
            return replace(self, span=span[:0], lines=[], status="upstream", detail="already there")
        while lines and span and lines[0] == self.release.lines[span[0]]:
            lines, span = lines[1:], span[1:]
        while lines and span and lines[-1] == self.release.lines[span[-1]]:
            lines, span = lines[:-1], span[:-1]
        return replace(self, span=span, lines=lines)

    def refused(self, reason: str) -> Splice:
        """As a conflict. One that is a conflict already keeps its reason."""
        return (
            self if self.status == "conflict" else replace(self, status="conflict", detail=reason)
        )


def find_hunks(base: Source, patched: Source) -> list[MergeHunk]:
    edits = list(between(common(base.lines, patched.lines), base.span, patched.span))
    hunks: list[MergeHunk] = []
    for edit, following in zip(edits, [*edits[1:], None]):
        start = hunks[-1].old.stop if hunks else 0
        stop = following.old.start if following else len(base.lines)
        room = range(
            max(start, edit.old.start - _MOST_SLIDES), min(stop, edit.old.stop + _MOST_SLIDES)
        )
        forms = slides(edit, base.lines, patched.lines, room)
        best, *others = sorted(forms, key=lambda form: _awkwardness(form, base, patched))
        hunk = MergeHunk(base, patched, best)
        if hunks and best.old.start == start:
            hunk = hunks.pop().joined(hunk)
        else:
            # A variant must not reach into lines that the next hunk may slide over.
            middle = (best.old.stop + stop) // 2 if following else stop
            floor = (start + best.old.start + 1) // 2 if hunks else 0
            near = (f for f in others if floor <= f.old.start and f.old.stop <= middle)
            hunk = replace(hunk, variants=tuple(near))
        hunks.append(hunk)
    arrivals = {line for hunk in hunks for line in distinctive_lines(hunk.added, hunk.removed)}
    return [replace(h, moves=bool(arrivals & distinctive_lines(h.removed, h.added))) for h in hunks]


def distinctive_lines(lines: list[str], others: list[str]) -> set[str]:
    """Those of `lines` that `others` lack, and that are too long to recur by chance."""
    return {line for line in map(str.strip, lines) if len(line) > 15} - set(map(str.strip, others))


def _awkwardness(edit: Difference, base: Source, patched: Source) -> tuple[int, ...]:
    """Least for the form that a person would write: whole statements, outermost, lowest."""
    source, span = (base, edit.old) if edit.old else (patched, edit.new)
    text = [i for i in span if source.stripped[i]]
    cuts = source.continues(span.start) + source.continues(span.stop)
    if not text:
        return cuts, 0, 0, -span.start
    follows_prefix = span.start > 0 and (
        source.kinds[span.start - 1] is LineKind.COMMENT
        or source.stripped[span.start - 1][:1] == "@"
    )
    closes = source.stripped[text[0]][0] in ")]}"
    return cuts, source.depth(text[0]) + closes, follows_prefix, -span.start


def reindented(lines: list[str], old: str, new: str) -> list[str]:
    """`lines` moved sideways by as much as from the indentation `old` to `new`."""
    return [
        shifted_indent(indent_of(line), old, new) + line.lstrip(" \t") if line.strip() else line
        for line in lines
    ]


def shifted_indent(indent: str, old: str, new: str) -> str:
    if indent.startswith(old):
        return new + indent[len(old) :]
    shortfall = len(old) - len(indent)
    if not old.startswith(indent) or shortfall > len(new):
        if old == new:
            return indent
        raise PlacementError("the release indents this code differently")
    return new[: len(new) - shortfall]
