"""Finds files and definitions that the release keeps under another path."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import PurePosixPath
from posixpath import basename, dirname
from typing import TypeVar

from ..tree import Tree
from .source import Language, Source, decode, encode, language_of, split_lines

T = TypeVar("T")

LEAST_SIMILARITY = 0.5
_LEAST_LEAD = 0.1
_SAMPLE_LINES = 12


def similarity(a: Iterable[str], b: Iterable[str]) -> float:
    """How much of two texts is in lines that both have, from 0 to 1."""
    left, right = ({line.strip() for line in side} for side in (a, b))
    total = sum(map(len, left)) + sum(map(len, right))
    return 2 * sum(map(len, left & right)) / total if total else 0


def clear_best(scored: Iterable[tuple[float, T]], least: float = LEAST_SIMILARITY) -> T | None:
    """The best candidate, if it is good and no other is nearly as good."""
    ranked = sorted(scored, key=lambda each: -each[0])
    if not ranked or ranked[0][0] < least:
        return None
    if len(ranked) > 1 and ranked[0][0] - ranked[1][0] < _LEAST_LEAD:
        return None
    return ranked[0][1]


class Search:
    """Lists and reads the target only when asked, and reads each file once."""

    def __init__(self, base: Tree, target: Tree) -> None:
        self.base, self.target = base, target
        self._data: dict[str, bytes] = {}
        self._sources: dict[str, Source] = {}

    @cached_property
    def paths(self) -> list[str]:
        return sorted(self.target.paths())

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        by_name = defaultdict(list)
        for path in self.paths:
            by_name[basename(path)].append(path)
        return by_name

    @cached_property
    def folders(self) -> set[str]:
        return set(map(dirname, self.paths))

    def data(self, path: str) -> bytes:
        if path not in self._data:
            file = self.target.read(path)
            self._data[path] = file.data if file else b""
        return self._data[path]

    def source(self, path: str) -> Source:
        if path not in self._sources:
            self._sources[path] = Source(path, decode(self.data(path)))
        return self._sources[path]

    def same_language(self, path: str) -> Iterator[str]:
        """The target's files in the same language."""
        language, suffix = language_of(path), PurePosixPath(path).suffix
        for other in self.paths:
            if (
                other.endswith(suffix)
                if language is Language.OTHER
                else language_of(other) is language
            ):
                yield other

    def containing(self, needle: bytes, like: str) -> Iterator[str]:
        return (path for path in self.same_language(like) if needle in self.data(path))

    def resembles(self, path: str, lines: Iterable[str]) -> bool:
        """A quick sieve: whether the file has any of the longest of these lines."""
        return any(encode(line) in self.data(path) for line in _longest(lines))

    def moved_file(self, path: str, data: bytes) -> str | None:
        """The file of the target that the base calls `path`. Namesakes are tried first."""
        lines = split_lines(decode(data))
        sample = _longest(lines)
        namesakes = self._by_name.get(basename(path), [])
        others = (other for other in self.same_language(path) if self.resembles(other, sample))
        for candidates in namesakes, others:
            new = (other for other in candidates if self.base.read(other) is None)
            scored = (
                (similarity(lines, split_lines(decode(self.data(each)))), each) for each in new
            )
            if best := clear_best(scored):
                return best
        return None


def _longest(lines: Iterable[str]) -> list[str]:
    distinct = {line.strip() for line in lines} - {""}
    return sorted(distinct, key=lambda line: (-len(line), line))[:_SAMPLE_LINES]
