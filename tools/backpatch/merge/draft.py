"""One file of the release, with the splices that the merge has for it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from .hunks import MergeHunk, Splice
from .sequences import Difference, overlap, spanning
from .source import Source, encode, newline_of


class Problem(NamedTuple):
    """Something wrong with a merged file."""

    line: int  # in the merged file, from 0
    reason: str
    name: str = ""  # the name at fault, if one is


def with_markers(ours: list[str], theirs: list[str], newline: str) -> list[str]:
    return [
        f"<<<<<<< release{newline}",
        *ours,
        f"======={newline}",
        *theirs,
        f">>>>>>> patch{newline}",
    ]


class Draft:
    def __init__(self, release: Source, *, unfinished: bool = False) -> None:
        self.release = release
        self.unfinished = unfinished  # no line break ends the file
        self.splices: list[Splice] = []
        self._claims: dict[int, list[int]] = defaultdict(list)  # a line's splices, by index

    @classmethod
    def of_new_file(cls, path: str, patched: Source) -> Draft:
        draft = cls(Source(path, ""))
        hunk = MergeHunk(Source(patched.path, ""), patched, Difference(range(0), patched.span))
        draft.add(Splice(hunk, draft.release, range(0), patched.lines, "as a new file"))
        return draft

    @property
    def clean(self) -> bool:
        return all(splice.status != "conflict" for splice in self.splices)

    @property
    def changed(self) -> bool:
        return any(splice.status != "upstream" for splice in self.splices)

    def add(self, splice: Splice) -> None:
        if splice.status != "upstream":
            lines = splice.span or [splice.span.start]
            for index in {index for line in lines for index in self._claims[line]}:
                if overlap((other := self.splices[index]).span, splice.span):
                    reason = "another hunk changes the same lines of the release"
                    self.splices[index], splice = other.refused(reason), splice.refused(reason)
            for line in lines:
                self._claims[line].append(len(self.splices))
        self.splices.append(splice)

    def data(self) -> bytes:
        text = "".join(self._render()[0])
        if self.unfinished and not text.endswith((">>>>>>> patch\n", ">>>>>>> patch\r\n")):
            text = text.removesuffix(newline_of(text))
        return encode(text)

    @cached_property
    def merged(self) -> Source:
        """The file as the checks see it: with every splice, before any is blamed."""
        return Source(self.release.path, "".join(self._render()[0]))

    @cached_property
    def written(self) -> dict[int, range]:
        """The lines of `merged` that each splice wrote, by the splice's index."""
        return self._render()[1]

    def blame(self, problems: Iterable[Problem]) -> None:
        """Make a conflict of the hunk that wrote the line, removed the name, or is nearest."""
        writers = {line: index for index, span in self.written.items() for line in span}
        for problem in problems:
            suspects = [writers[problem.line]] if problem.line in writers else self.written
            index = min((self._remoteness(problem, each), each) for each in suspects)[1]
            self.splices[index] = self.splices[index].refused(problem.reason)

    def _remoteness(self, problem: Problem, index: int) -> tuple[bool, int]:
        span, removed = self.written[index], "".join(self.release[self.splices[index].span])
        distance = max(span.start - problem.line, problem.line - span.stop)
        return not problem.name or problem.name not in removed, distance

    def _render(self) -> tuple[list[str], dict[int, range]]:
        lines: list[str] = []
        written = {}
        position, newline = 0, newline_of(self.release.text)
        for span, indices in self._groups():
            lines += self.release[range(position, span.start)]
            new = [line for index in indices for line in self.splices[index].lines]
            if self.splices[indices[0]].status == "conflict":
                new = with_markers(self.release[span], new, newline)
            written[indices[0]] = range(len(lines), len(lines) + len(new))
            lines += new
            position = span.stop
        return lines + self.release.lines[position:], written

    def _groups(self) -> list[tuple[range, list[int]]]:
        """The splices in the file's order. Those that overlap share one pair of markers."""
        groups: list[tuple[range, list[int]]] = []
        active = [
            (s.span.start, s.span.stop, i)
            for i, s in enumerate(self.splices)
            if s.status != "upstream"
        ]
        for start, stop, index in sorted(active):
            span, indices = range(start, stop), [index]
            if groups and start < groups[-1][0].stop:
                earlier, others = groups.pop()
                span, indices = spanning(earlier, span), others + indices
            groups.append((span, indices))
        return groups
