"""Decides where in the release to try each hunk, and keeps it in its own function."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from backpatch.merge.alignment import Alignment
from backpatch.merge.hunks import Hunk, Misfit, Splice, find_hunks
from backpatch.merge.placing import CONTEXT, place
from backpatch.merge.search import Search, clear_best, shared
from backpatch.merge.sequences import Edit, overlap
from backpatch.merge.source import WORD, Definition, Language, Source, decode, encode, indent_of


class Locator:
    """Places the hunks of one file of the base."""

    def __init__(self, base: Source, release: Source, search: Search) -> None:
        self.base, self.release, self.search = base, release, search
        self.whole = Alignment(base, release, Edit(base.span, release.span))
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
        return splices

    def _place(self, hunk: Hunk) -> Splice:
        scope = _scope(self.base, hunk.old, hunk.added)
        reasons = []
        for alignment, note in self._places(hunk, scope):
            try:
                splice = place(hunk, alignment)
                note = note or self._check_scope(splice)
            except Misfit as misfit:
                reasons.append(f"{misfit}{note}")
            else:
                return replace(splice, detail=splice.detail + note)
        reason = reasons[0]
        if (
            scope
            and not any(self._home(d) for d in scope[-1:])
            and self.whole.image(scope[-1].lines.start) is None
            and "land in" not in reason
        ):
            reason = f"the release has no `{scope[-1].name}`"
        return self._conflict(hunk, reason)

    def _conflict(self, hunk: Hunk, reason: str) -> Splice:
        alignment = self.whole
        for definition in reversed(self.base.around(hunk.old)):
            if home := self._home(definition):
                alignment = home
                break
        old, span = alignment.gap(hunk.old)
        above, below = range(old.start, hunk.old.start), range(hunk.old.stop, old.stop)
        lines = self.base[above] + hunk.added + self.base[below]
        return Splice(hunk, alignment.release, span, lines, reason, "conflict")

    def _places(self, hunk: Hunk, scope: list[Definition]) -> Iterator[tuple[Alignment, str]]:
        """The stretches worth trying, cheapest first, each with a note on what moved."""
        inner = scope[-1] if scope else None
        namesake = inner and self._namesake(inner, self.release)
        in_order = (
            inner
            and namesake
            and any(
                self.whole.image(i) in namesake.lines
                for i in inner.lines
                if self.whole.image(i) is not None and WORD.search(self.base.lines[i])
            )
        )
        removes = not any(map(str.strip, hunk.added))
        first = in_order or not inner or not (namesake or removes)
        if first:
            yield self.whole, ""
        if inner and (home := self._home(inner)):
            if in_order:
                yield home, ""
            else:
                yield home, f", in `{inner.name}`, which moved"
        if not first:
            yield self.whole, ""
        if block := self._moved_block(hunk):
            yield block, ""

    def _home(self, definition: Definition) -> Alignment | None:
        """The definition's lines against the release's, wherever the release keeps it."""
        if definition not in self._homes:
            source, found = self.release, self._namesake(definition, self.release)
            if not found:
                source, found = self._elsewhere(definition) or (source, None)
            self._homes[definition] = found and Alignment(
                self.base, source, Edit(_padded(self.base, definition), _padded(source, found))
            )
        return self._homes[definition]

    def _namesake(self, definition: Definition, source: Source) -> Definition | None:
        """Overloads, setters and the arms of an `if` share a name: then the likest one."""
        named = [each for each in source.definitions if each.name == definition.name]
        lines = self.base[definition.lines]
        return max(named, key=lambda each: shared(lines, source[each.lines]), default=None)

    def _elsewhere(self, definition: Definition) -> tuple[Source, Definition] | None:
        """The same definition in another class or file. One that the base has there too is a twin."""
        name, lines = definition.short_name, self.base[definition.lines]
        if self.base.language is Language.PYTHON:
            head = next(self.base.lines[i] for i in definition.lines if name in self.base.lines[i])
            name = f"{'class' if head.lstrip().startswith('class') else 'def'} {name}"
        scored = []
        for path in self.search.containing(encode(name), self.base.path):
            before = self.search.base.read(path)
            here = path == self.release.path
            if not here and (
                (before
                and before.data == self.search.data(path))
                or not self.search.resembles(path, lines)
            ):
                continue
            source = self.search.source(path)
            twins = self.base if here else Source(path, decode(before.data if before else b""))
            known = {each.name for each in twins.definitions}
            for each in source.definitions:
                if each.short_name == definition.short_name and each.name not in known:
                    scored.append((shared(lines, source[each.lines]), (source, each)))
        return clear_best(scored)

    def _moved_block(self, hunk: Hunk) -> Alignment | None:
        """The hunk's lines with all their context, if each side has them exactly once."""
        old = range(
            max(hunk.old.start - CONTEXT, 0), min(hunk.old.stop + CONTEXT, len(self.base.lines))
        )
        block = "\n" + "".join(self.base[old])
        text = "\n" + self.release.text
        if text.count(block) != 1 or ("\n" + self.base.text).count(block) != 1:
            return None
        start = text.count("\n", 0, text.index(block))
        return Alignment(self.base, self.release, Edit(old, range(start, start + len(old))))

    def _check_scope(self, splice: Splice) -> str:
        """Refuse a hunk that lands in another function. Returns a note if its own was renamed."""
        if splice.status == "upstream" or splice.release is not self.release:
            return ""
        theirs = _scope(self.base, splice.hunk.old, splice.hunk.added)[-1:]
        ours = _scope(self.release, splice.span, splice.lines)[-1:]
        meant, landed = (
            "`" + side[0].name + "`" if side else "the top level" for side in (theirs, ours)
        )
        if meant == landed:
            return ""
        if theirs and ours:
            was, now = theirs[0], ours[0]
            gone = all(each.name != was.name for each in self.release.definitions)
            new = all(each.name != now.name for each in self.base.definitions)
            if gone and new and shared(self.base[was.lines], self.release[now.lines]) >= 0.5:
                return f", in {meant}, which the release calls {landed}"
        raise Misfit(f"it would land in {landed}, but the patch changes {meant}")


def _scope(source: Source, span: range, lines: list[str]) -> list[Definition]:
    """The definitions in which `lines` take the place of `span`, outermost first."""
    first = next((i for i in span if source.stripped[i]), None)
    if first is not None:
        return source.around(range(first, first + 1))
    if source.language is not Language.PYTHON or source.continues(span.start):
        return [d for d in source.around(span) if d.lines.start < span.start < d.lines.stop]
    depth = next((len(indent_of(line)) for line in lines if line.strip()[:1] not in "#"), None)
    above = next((i for i in range(span.start - 1, -1, -1) if i in source.parents), 0)
    return [
        d
        for d in source.around(range(above, above + 1))
        if (span.start < d.lines.stop if depth is None else source.depth(d.lines.start) < depth)
    ]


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
