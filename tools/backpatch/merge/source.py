"""A text file as the merge sees it: lines, strings and comments, statements and definitions.

This is a scan, not a parse, so it also reads templates and syntax that this Python lacks.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import accumulate
from pathlib import PurePosixPath


class Language(Enum):
    PYTHON = auto()
    C = auto()
    PROSE = auto()
    OTHER = auto()  # line breaks and indentation may mean something, as in YAML


class LineKind(Enum):
    BLANK = auto()
    COMMENT = auto()
    STATEMENT = auto()  # its first line
    CONTINUATION = auto()
    QUOTED = auto()  # starts inside a string or a block comment


_CONTINUING = (LineKind.CONTINUATION, LineKind.QUOTED)
_SUFFIXES = {
    Language.PYTHON: ".py .pyi .pyx .pxd",
    Language.C: ".c .h .cc .cpp .cxx .hh .hpp .cu .cuh .inl .hip",
    Language.PROSE: ".md .rst",
}
# Every alternative starts with a plain character, which lets `re` skip the text between them.
_STRING = r""" "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*' """
_LONG_STRING = (
    r""" \"\"\"(?:[^"\\]+|\\.|"(?!""))*(?:\"{3})? | \'\'\'(?:[^'\\]+|\\.|'(?!''))*(?:'{3})? """
)
_BRACKET = r"\( | \) | \[ | \] | \{ | \}"
_BREAK = r"\\\r?\n | \n"
_SCANNERS = {
    Language.PYTHON: re.compile(
        rf"\#[^\r\n]* | {_LONG_STRING} | {_STRING} | {_BRACKET} | {_BREAK}", re.S | re.X
    ),
    Language.C: re.compile(rf"//[^\r\n]* | /\*.*?(?:\*/|\Z) | {_STRING} | {_BREAK}", re.S | re.X),
}
_PYTHON_HEAD = re.compile(r"\s*(?:async\s+)?(?:def|class)\s+(\w+)")
_C_HEAD = re.compile(r"(?=[A-Za-z_@]).*?(?<![\w@:])(?!__\w+__\b)([\w@:]+)\s*\(")
_SECTION_HEADS = ("namespace ", "#if", "#el")
_QUOTES = ('"""', "'''", '"', "'", "/*")
WORD = re.compile(r"\w+")


@dataclass(frozen=True)
class Definition:
    """A function or a class, decorators included."""

    name: str  # dotted
    lines: range

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]


def language_of(path: str) -> Language:
    """By the last suffix that tells, so that `loops.c.src` is C."""
    for suffix in reversed(PurePosixPath(path).suffixes):
        for language, suffixes in _SUFFIXES.items():
            if suffix in suffixes.split():
                return language
    return Language.OTHER


def decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def split_lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def newline_of(text: str) -> str:
    return "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _within(lines: list[int], span: range) -> list[int]:
    return lines[bisect_left(lines, span.start) : bisect_left(lines, span.stop)]


class Source:
    """Every line ends in a line break, even if the file's last does not."""

    def __init__(self, path: str, text: str) -> None:
        if text and not text.endswith("\n"):
            text += newline_of(text)
        self.path = path
        self.text = text
        self.language = language_of(path)
        self.lines = split_lines(text)

    def __getitem__(self, span: range) -> list[str]:
        return self.lines[span.start : span.stop]

    @property
    def span(self) -> range:
        return range(len(self.lines))

    @cached_property
    def offsets(self) -> list[int]:
        return [0, *accumulate(map(len, self.lines))]

    @cached_property
    def stripped(self) -> list[str]:
        return [line.strip() for line in self.lines]

    @cached_property
    def kinds(self) -> list[LineKind]:
        """One for each line, and a blank one for the end of the file."""
        return self._scan[0]

    @property
    def literals(self) -> list[tuple[int, int]]:
        """Where each string and comment starts and stops in the text."""
        return self._scan[1]

    @cached_property
    def _scan(self) -> tuple[list[LineKind], list[tuple[int, int]], list[int]]:
        statement, continuation = LineKind.STATEMENT, LineKind.CONTINUATION
        kinds, literals, depth, depths = [statement], [], 0, [0]
        scanner = _SCANNERS.get(self.language)
        for match in scanner.finditer(self.text) if scanner else ():
            found = match[0]
            if found in "([{":
                depth += 1
            elif found in ")]}":
                depth = max(depth - 1, 0)
            elif found[0] in "\\\n":
                kinds.append(continuation if depth or found != "\n" else statement)
                depths.append(depth)
            else:
                literals.append(match.span())
                if breaks := found.count("\n"):
                    kinds += [LineKind.QUOTED] * breaks
                    depths += [depth] * breaks
        kinds += [statement] * (len(self.lines) - len(kinds))
        depths += [0] * (len(self.lines) + 1 - len(depths))
        comment = ("//", "/*") if self.language is Language.C else ("#",)
        for i, line in enumerate(self.stripped):
            if kinds[i] is statement:
                if not line:
                    kinds[i] = LineKind.BLANK
                elif scanner and line.startswith(comment):
                    kinds[i] = LineKind.COMMENT
        return [*kinds[: len(self.lines)], LineKind.BLANK], literals, depths

    def is_code(self, line: int) -> bool:
        return bool(self.stripped[line]) and self.kinds[line] is not LineKind.COMMENT

    def continues(self, line: int) -> bool:
        return self.kinds[line] in _CONTINUING

    def statements(self, span: range) -> list[int]:
        """The lines of `span` on which a statement starts."""
        return _within(self._statements, span)

    def statement_above(self, spot: int) -> int | None:
        """The first line of the last statement that starts before `spot`."""
        count = bisect_left(self._statements, spot)
        return self._statements[count - 1] if count else None

    def statement_below(self, spot: int) -> int | None:
        count = bisect_left(self._statements, spot)
        return self._statements[count] if count < len(self._statements) else None

    def whole_statements(self, span: range) -> range:
        starts = self._starts
        first, last = bisect_left(starts, span.start + 1) - 1, bisect_left(starts, span.stop)
        return range(starts[first], starts[last])

    @cached_property
    def _statements(self) -> list[int]:
        return [i for i, kind in enumerate(self.kinds) if kind is LineKind.STATEMENT]

    @cached_property
    def _starts(self) -> list[int]:
        """The lines that continue no other, from before the file's first to after its last."""
        return [-1, *(i for i, kind in enumerate(self.kinds) if kind not in _CONTINUING)]

    def find(self, lines: list[str], within: range) -> Iterator[int]:
        """Where these lines stand in a row."""
        lead = min(range(len(lines)), key=lambda i: len(self._places.get(lines[i], ())))
        room = range(within.start + lead, within.stop - len(lines) + lead + 1)
        starts = (i - lead for i in _within(self._places.get(lines[lead], []), room))
        return (i for i in starts if self.lines[i : i + len(lines)] == lines)

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for i, line in enumerate(self.lines):
            places[line].append(i)
        return places

    @cached_property
    def words(self) -> Counter[str]:
        return Counter(WORD.findall(self.text))

    def opening(self, line: int) -> str:
        """One line that leaves open what is open where `line` starts: brackets, and a string."""
        opening = "(" * self._scan[2][line]
        if self.kinds[line] is LineKind.QUOTED:
            start, _ = self.literals[bisect_left(self.literals, (self.offsets[line], 0)) - 1]
            quotes = (each for each in _QUOTES if self.text.startswith(each, start))
            opening += next(quotes)
        return opening + ("\\\n" if self.continues(line) else "\n")

    def depth(self, line: int) -> int:
        return len(indent_of(self.lines[line]))

    @cached_property
    def parents(self) -> dict[int, int | None]:
        """For each statement, the statement that it is indented under."""
        parents: dict[int, int | None] = {}
        blocks: list[tuple[int, int]] = []
        for i in self.statements(self.span):
            depth = self.depth(i)
            while blocks and blocks[-1][0] >= depth:
                blocks.pop()
            parents[i] = blocks[-1][1] if blocks else None
            blocks.append((depth, i))
        return parents

    @cached_property
    def definitions(self) -> list[Definition]:
        """Outer ones come before those inside them."""
        if self.language is Language.PYTHON:
            return list(self._python_definitions())
        return list(self._c_definitions()) if self.language is Language.C else []

    def around(self, span: range) -> list[Definition]:
        """The definitions that hold all of `span`, outermost first."""
        lines = (span.start,) if span else (span.start - 1, span.start)
        near = dict.fromkeys(d for line in lines for d in self._owners.get(line, ()))
        return [d for d in near if span.stop <= d.lines.stop]

    def named(self, name: str) -> list[Definition]:
        """The definitions with this dotted name, of which overloads and setters make several."""
        return self._by_name.get(name, [])

    def section(self, definition: Definition) -> str:
        """The last `namespace` or `#if` line above it, which indentation does not show."""
        above = bisect_left(self._sections, definition.lines.start)
        return self.stripped[self._sections[above - 1]] if above else ""

    @cached_property
    def _sections(self) -> list[int]:
        return [i for i in self._statements if self.stripped[i].startswith(_SECTION_HEADS)]

    @cached_property
    def _owners(self) -> dict[int, tuple[Definition, ...]]:
        owners: dict[int, tuple[Definition, ...]] = {}
        for each in self.definitions:
            owners.update(dict.fromkeys(each.lines, (*owners.get(each.lines.start, ()), each)))
        return owners

    @cached_property
    def _by_name(self) -> dict[str, list[Definition]]:
        by_name = defaultdict(list)
        for each in self.definitions:
            by_name[each.name].append(each)
        return by_name

    def _python_definitions(self) -> Iterator[Definition]:
        starts = list(self.parents)
        last: dict[int | None, int] = {}
        for i in reversed(starts):
            last.setdefault(self.parents[i], last.setdefault(i, i))
        names: dict[int | None, str] = {None: ""}
        decorated = None
        for i in starts:
            names[i] = names[self.parents[i]]
            first = i if decorated is None else decorated
            decorated = first if self.stripped[i].startswith("@") else None
            if head := _PYTHON_HEAD.match(self.lines[i]):
                names[i] = f"{names[i]}.{head[1]}".lstrip(".")
                yield Definition(names[i], self.whole_statements(range(first, last[i] + 1)))

    def _c_definitions(self) -> Iterator[Definition]:
        """Functions that start in the first column, and whose closing brace stands there too."""
        name, start, opened = "", 0, False
        for i in self.statements(self.span):
            line = self.lines[i]
            if not opened and (head := _C_HEAD.match(line)):
                name, start = head[1], i
            if name and not opened:
                opened = line.count("{") > line.count("}")
                if not opened and self.stripped[i].endswith((";", "}")):
                    name = ""
            elif opened and line.startswith("}"):
                yield Definition(name, range(start, i + 1))
                name, opened = "", False
