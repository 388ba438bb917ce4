"""Decides where in the release to try each hunk, and keeps it in its own function."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from .alignment import Alignment
from .hunks import EXACTLY, MergeHunk, PlacementError, Splice, find_hunks
from .look_alikes import LookAlike, check_surroundings, enclosing, may_have_moved
from .placing import place
from .search import Search, clear_best, similarity
from .sequences import Difference, overlap
from .source import WORD, Definition, Source, decode, encode


class Locator:
    """Places the hunks of one file of the base."""

    def __init__(self, base: Source, release: Source, search: Search) -> None:
        self.base, self.release, self.search = base, release, search
        self.whole = Alignment(base, release, Difference(base.span, release.span))
        self._homes: dict[Definition, Alignment | None] = {}

    def splices(self, patched: Source) -> list[Splice]:
        """Hunks that meet in the release are placed again as one."""
        splices: list[Splice] = []
        for hunk in find_hunks(self.base, patched):
            splice = self._place(hunk)
            while splices and _meet(splices[-1], splice):
                earlier = splices.pop()
                failed = next((s for s in (earlier, splice) if s.status == "conflict"), None)
                hunk = earlier.hunk.joined(splice.hunk)
                splice = self._conflict(hunk, failed.detail) if failed else self._place(hunk)
            splices.append(splice)
        return [self._filled(each) if each.status == "conflict" else each for each in splices]

    def _place(self, hunk: MergeHunk) -> Splice:
        if self.base.text == self.release.text:
            return Splice(hunk, self.release, hunk.old, hunk.added, EXACTLY)
        scope = enclosing(self.base, hunk.old, hunk.added)
        errors = []
        for alignment, note in self._places(hunk, scope):
            try:
                splice = place(hunk, alignment)
                if not note or not self._has_left(scope):
                    note = check_surroundings(splice) or note
            except PlacementError as error:
                errors.append(error)
            else:
                return replace(splice, detail=splice.detail + note)
        reason = str(errors[0])
        if not self.release.lines:
            reason = "the release has no such file, under this name or another"
        elif scope and not isinstance(errors[0], LookAlike) and self._lacks(scope):
            reason = f"the release has no `{scope.name}`"
        return self._conflict(hunk, reason)

    def _has_left(self, definition: Definition | None) -> bool:
        return bool(definition and not self.release.named(definition.name))

    def _lacks(self, definition: Definition) -> bool:
        return not self._home(definition) and self.whole.counterpart(definition.lines.start) is None

    def _conflict(self, hunk: MergeHunk, reason: str) -> Splice:
        """Without its lines, which are many where conflicts keep joining."""
        alignment = self._nearest_home(hunk)
        return Splice(hunk, alignment.release, alignment.gap(hunk.old).new, [], reason, "conflict")

    def _filled(self, conflict: Splice) -> Splice:
        """With the patch's side of the markers."""
        hunk = conflict.hunk
        old = self._nearest_home(hunk).gap(hunk.old).old
        return replace(conflict, lines=hunk.applied_to(old))

    def _nearest_home(self, hunk: MergeHunk) -> Alignment:
        homes = map(self._home, reversed(self.base.around(hunk.old)))
        return next(filter(None, homes), self.whole)

    def _places(self, hunk: MergeHunk, scope: Definition | None) -> Iterator[tuple[Alignment, str]]:
        """The stretches worth trying, cheapest first, each with a note on what moved."""
        namesake = self._namesake(scope) if scope else None
        in_order = not scope or bool(namesake and self._lines_up(scope, namesake))
        # No later check could tell it from a twin in another namespace.
        has_twins = scope and len(set(map(self.base.section, self.base.named(scope.name)))) > 1
        # Removed lines would look already gone if their function had merely moved.
        if (in_order and not has_twins) or (not namesake and any(map(str.strip, hunk.added))):
            yield self.whole, ""
        if scope and (home := self._home(scope)):
            yield home, "" if in_order else f", in `{scope.name}`, which moved"
            return
        if not in_order:
            yield self.whole, ""

    def _lines_up(self, definition: Definition, namesake: Definition) -> bool:
        counterparts = (
            self.whole.counterpart(i) for i in definition.lines if WORD.search(self.base.lines[i])
        )
        return any(counterpart in namesake.lines for counterpart in counterparts)

    def _home(self, definition: Definition) -> Alignment | None:
        """The definition's lines against the release's, wherever the release keeps it."""
        if definition not in self._homes:
            namesake = self._namesake(definition)
            found = (self.release, namesake) if namesake else self._elsewhere(definition)
            self._homes[definition] = None
            if found:
                window = Difference(_padded(self.base, definition), _padded(*found))
                self._homes[definition] = Alignment(self.base, found[0], window)
        return self._homes[definition]

    def _namesake(self, definition: Definition) -> Definition | None:
        """Overloads, setters and the arms of an `if` share a name. Twins keep their own."""
        base, release = self.base, self.release
        named = release.named(definition.name)
        if twins := [each for each in base.named(definition.name) if each != definition]:
            starts = {self.whole.counterpart(each.lines.start) for each in twins}
            sections = {base.section(each) for each in twins} - {base.section(definition)}
            named = [
                d
                for d in named
                if d.lines.start not in starts and release.section(d) not in sections
            ]
        lines = base[definition.lines]
        return max(named, key=lambda each: similarity(lines, release[each.lines]), default=None)

    def _elsewhere(self, definition: Definition) -> tuple[Source, Definition] | None:
        """The same definition in another class or file. One that the base has too is a twin."""
        search, lines = self.search, self.base[definition.lines]
        scored = []
        for path in search.containing(encode(definition.short_name), self.base.path):
            if path == self.release.path:
                twins = self.base
            elif search.resembles(path, lines):
                before = search.base.read(path)
                if before and before.data == search.data(path):
                    continue
                twins = Source(path, decode(before.data) if before else "")
            else:
                continue
            source = search.source(path)
            named = [d for d in source.definitions if d.short_name == definition.short_name]
            for each in named:
                if not twins.named(each.name) and may_have_moved(self.base, definition, each):
                    scored.append((similarity(lines, source[each.lines]), (source, each)))
        return clear_best(scored)


def _padded(source: Source, definition: Definition) -> range:
    stop = definition.lines.stop
    while stop < len(source.lines) and not source.stripped[stop]:
        stop += 1
    return range(definition.lines.start, stop)


def _meet(first: Splice, second: Splice) -> bool:
    if first.release is not second.release or "upstream" in (first.status, second.status):
        return False
    both_failed = first.status == second.status == "conflict"
    return overlap(first.span, second.span) or (both_failed and first.span == second.span)
