"""Placing a hunk as GNU patch does: at the nearest match, ignoring outer context if need be."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from .lines import with_lf
from .matching import Text
from .model import Hunk

_MOST_FUZZ = 2  # lines at each end


@dataclass(frozen=True)
class FuzzyPlace:
    hunk: Hunk  # without the context that was ignored
    at: int
    fuzz: int
    matches: int
    is_admitted: bool  # by the hunk's heading

    def __str__(self) -> str:
        words = f"at line {self.at + self.hunk.margins[0] + 1}, with fuzz {self.fuzz}"
        if self.matches > 1:
            words += f", the nearest of {self.matches} places"
        return words if self.is_admitted else f"{words}, outside `{self.hunk.heading}`"


def place_with_fuzz(hunk: Hunk, text: Text, shift: int, floor: int) -> FuzzyPlace | None:
    """`floor` is where the previous hunk's changes end. The definition that it names goes first."""
    places = list(_places(hunk, text.as_lf, shift, floor)) or _by_one_side(hunk, text.as_lf, floor)
    return min(places, key=lambda place: not place.is_admitted, default=None)


def _places(hunk: Hunk, text: Text, shift: int, floor: int) -> Iterator[FuzzyPlace]:
    """The least fuzz first, then the nearest, then the later."""
    above, below = hunk.margins
    context = max(above, below)
    for fuzz in range(min(_MOST_FUZZ, context) + 1):
        # Less context at one end than at the other stands for the file's edge, until fuzz hides it.
        top, bottom = fuzz + above - context, fuzz + below - context
        cut = max(top, 0)
        lines = hunk.lines[cut : len(hunk.lines) - max(bottom, 0)]
        trimmed = replace(hunk, old_start=hunk.old_start + cut, lines=lines)
        wanted, expected = list(map(with_lf, trimmed.old)), trimmed.old_start + shift
        found = list(text.find(wanted)) if wanted else [min(expected, len(text.lines))]
        if top < 0 and hunk.old_start == 0:
            found = [at for at in found if at == 0]
        if bottom < 0:
            found = [at for at in found if at + len(wanted) == len(text.lines)]
        found = [at for at in found if at >= cut and at + above - cut >= floor]
        for at in sorted(found, key=lambda at: (abs(at - expected), -at)):
            yield FuzzyPlace(trimmed, at, fuzz, len(found), text.admits(hunk, at - cut))
        if not found and _has_result(trimmed, text):
            return  # its result is there, and more fuzz would only add it twice


def _by_one_side(hunk: Hunk, text: Text, floor: int) -> list[FuzzyPlace]:
    """Beyond GNU patch: the only place with the removed lines and all the context at one end."""
    above, below = hunk.margins
    if min(above, below) <= _MOST_FUZZ or hunk.lines[above][0] != "-":
        return []
    places = []
    for top, bottom in ((above, 0), (0, below)):
        trimmed = replace(hunk, lines=hunk.lines[top : len(hunk.lines) - bottom])
        if len(trimmed.new) > len(trimmed.old) and _has_result(trimmed, text):
            return []
        for at in text.find(list(map(with_lf, trimmed.old))):
            if at >= max(floor, top) and text.admits(hunk, at - top):
                moved = replace(trimmed, old_start=hunk.old_start + top)
                places.append(FuzzyPlace(moved, at, top + bottom, 1, True))
    return places if len(places) == 1 else []


def _has_result(hunk: Hunk, text: Text) -> bool:
    return len(hunk.new) > 2 and next(text.find(list(map(with_lf, hunk.new))), None) is not None
