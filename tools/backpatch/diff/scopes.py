"""Which definitions enclose a hunk. Its own lines cannot tell it from a look-alike elsewhere.

backpatch ends a hunk's header with them, as in `@@ -7,3 +7,3 @@ (in Store.write)`. git puts a
line from above the hunk there, which is weaker evidence. Indentation alone shows what encloses
what, so any language will do.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from .model import Hunk

_OWN_HEADING = re.compile(r"\(in (\S+)\)")
_DEFINITION = re.compile(rb"\s*(?:\w+ +)*?(?:def|class|struct|fn|func|function) +(\w+)\s*[(:{<\[]")
_TOP_LEVEL_NAME = re.compile(
    rb"(?!(?:if|elif|for|while|with|except|from|assert)\b)(?=[A-Za-z_])"
    rb".{0,200}?\b(?!__\w+__)(\w+)(?:\s*\(|(?:: [^=]+|\[\w*\])?\s*=)"
)
_GIT_HEADINGS = re.compile(rb"[A-Za-z_$]"), _DEFINITION  # by default, and for a known language
_SECTION = re.compile(rb"\[+(\w[\w.:*/\"-]*)\]+\s*(#.*\s*)?$")
# Blank lines, comments, labels, and the rest of a header that takes several lines.
_ENDS_NOTHING = re.compile(rb"\s*(?:$|#|//|/\*|\*[\s/]|[)\]]|\{\s*$|(?!try:|else:)\w+:\s*$)")
_LONG_QUOTE = re.compile(rb"\"{3}|'{3}")


class Outline:
    """The definitions that are open above each line of a file. It reads only what is asked for."""

    def __init__(self, lines: Sequence[bytes]) -> None:
        self._lines = lines
        self._known: dict[tuple[int, int], tuple[str, ...]] = {}

    def heading(self, hunk: Hunk, at: int) -> str:
        """The heading for the hunk, if it has `at` lines above it."""
        names = self.names_around(hunk, at)
        return f"(in {'.'.join(names)})" if names else ""

    def names_around(self, hunk: Hunk, at: int) -> tuple[str, ...]:
        return self._around(at, _depth(hunk))

    def admits(self, hunk: Hunk, at: int) -> bool:
        """Whether that place agrees with the hunk's heading."""
        if own_heading(hunk):
            return self.heading(hunk, at) == hunk.heading
        name, depth = _name(hunk.heading.encode()), _depth(hunk)
        if not name or depth <= 0 or self._has_sections:
            return True
        if name in self._around(at, depth):
            return True
        # git may have named something that ends above the hunk, or that is now renamed.
        above = self._lines[:at]
        nearest = (next(filter(rule.match, reversed(above)), b"") for rule in _GIT_HEADINGS)
        return name in map(_name, nearest) or name not in self._names

    def _around(self, at: int, depth: int) -> tuple[str, ...]:
        """The names of what holds a line of that depth, outermost first."""
        if depth < 0 or (depth == 0 and not self._has_sections):
            return ()
        names: tuple[str, ...] = ()
        for number in reversed(range(at)):
            line = self._lines[number]
            if (number + 1, depth) in self._known:
                names = self._known[number + 1, depth]
                break
            if self._has_sections:
                if section := section_name(line):
                    names = (section,)
                    break
            elif not line[:depth].isspace() and self._is_code(number):
                names = (*self._around(number, _indent(line)), *filter(None, [_name(line)]))
                break
        self._known[at, depth] = names
        return names

    def _is_code(self, number: int) -> bool:
        is_quoted = bisect_left(self._quotes, number) % 2
        return not (is_quoted or _ENDS_NOTHING.match(self._lines[number]))

    @cached_property
    def _quotes(self) -> list[int]:
        """The lines on which triple-quoted strings start and end."""
        numbers, opened = [], b""
        for number, line in enumerate(self._lines):
            if b'"""' in line or b"'''" in line:
                for quote in _LONG_QUOTE.findall(line):
                    if opened in (b"", quote):
                        opened = b"" if opened else quote
                        numbers.append(number)
        return numbers

    @cached_property
    def _has_sections(self) -> bool:
        """Whether the file starts like an INI or TOML file."""
        first = next((line for line in self._lines if not _ENDS_NOTHING.match(line)), b"")
        return bool(_SECTION.match(first))

    @cached_property
    def _names(self) -> set[str]:
        return set(map(_name, self._lines))


def own_heading(hunk: Hunk) -> str:
    """The definitions or the section that backpatch's heading names, if the hunk has one."""
    found = _OWN_HEADING.fullmatch(hunk.heading)
    return found[1] if found else ""


def section_name(line: bytes) -> str:
    """The section of an INI or TOML file that the line starts, if any."""
    found = _SECTION.match(line)
    return found[1].decode() if found else ""


def could_be_anywhere(hunk: Hunk) -> bool:
    """Whether the hunk lies inside a definition that it does not name in full."""
    return _depth(hunk) > 0 and not own_heading(hunk)


def headed(hunk: Hunk, old: Outline, new: Outline) -> Hunk:
    """The hunk with a heading that holds both before and after its patch, if there is one."""
    heading = old.heading(hunk, hunk.old_start)
    return replace(hunk, heading=heading if heading == new.heading(hunk, hunk.new_start) else "")


def reversed_hunks(hunks: Sequence[Hunk]) -> Iterator[Hunk]:
    """git's headings describe the old file, so they lapse below a definition that changes."""
    lapsed = False
    for hunk in hunks:
        holds = not lapsed or own_heading(hunk)
        yield replace(hunk.reversed(), heading=hunk.heading if holds else "")
        lapsed = lapsed or any(
            tag != " " and rule.match(line) for tag, line in hunk.lines for rule in _GIT_HEADINGS
        )


def _depth(hunk: Hunk) -> int:
    """The least indentation down to the end of the first change. What is less indented holds it."""
    indents, has_changed = [], False
    for tag, line in hunk.lines:
        if has_changed and tag == " ":
            break
        has_changed = tag != " "
        if _SECTION.match(line):
            return -1
        if not _ENDS_NOTHING.match(line):
            indents.append(_indent(line))
    return min(indents, default=0)


def _name(line: bytes) -> str:
    found = _DEFINITION.match(line) or _TOP_LEVEL_NAME.match(line)
    return found[1].decode() if found else ""


def _indent(line: bytes) -> int:
    return len(line) - len(line.lstrip(b" \t"))
