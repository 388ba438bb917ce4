"""Source text as tokens, each with the layout that comes before it."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from .sequences import Difference, between, common, joined
from .source import WORD, Language, LineKind, Source

# Stands for a line break that means something. It has no text: the break is the next token's gap.
BREAK = "\n"

_CODE = re.compile(r"\w+|[-+*/%&|^<>=!:]=|\*\*|//|<<|>>|&&|\|\||->|::|\+\+|--|\\(?!\r?\n)|[^\s\\]")
_PROSE = re.compile(r"\w+|\S")
_NAME = re.compile(r"[^\W\d]\w*")


class Token(NamedTuple):
    key: str  # equal for tokens that mean the same
    text: str
    gap: str
    line: int
    role: str  # "code", "string", "comment" or "prose"

    @property
    def is_name(self) -> bool:
        return self.role == "code" and bool(_NAME.fullmatch(self.text))


def tokenize(source: Source, span: range) -> list[Token]:
    """Two breaks stand for the lines above and below, so the gaps hold all of the layout."""
    tokens = [Token(BREAK, "", "", span.start - 1, "code")]
    position, line = source.offsets[span.start], span.start
    gap = "\n"
    for start, stop, role in _pieces(source, span):
        while source.offsets[line + 1] <= start:
            line += 1
        text = source.text[start:stop]
        gap += source.text[position:start]
        if "\n" in gap:
            if _breaks(source, tokens[-1]):
                tokens.append(Token(BREAK, "", "", tokens[-1].line, "code"))
            elif text in ")]}" and tokens[-1].text == "," and tokens[-1].role == "code":
                gap = f"{tokens.pop().gap},{gap}"  # formatters add and remove this comma
        key = text
        if role == "string" and source.language is Language.PYTHON:
            key = f'"{text[1:-1]}"'
        tokens.append(Token(key, text, gap, line, role))
        position, gap = stop, ""
    if _breaks(source, tokens[-1]):
        tokens.append(Token(BREAK, "", "", tokens[-1].line, "code"))
    gap += source.text[position : source.offsets[span.stop]]
    return [*tokens, Token("", "", gap, span.stop, "code")]


def untokenize(tokens: list[Token]) -> str:
    return "".join(token.gap + token.text for token in tokens)[1:]


def keys(tokens: list[Token]) -> list[str]:
    return [token.key for token in tokens]


def code_keys(tokens: list[Token]) -> list[str]:
    return [token.key for token in tokens if token.role != "comment"]


def token_edits(old: list[Token], new: list[Token]) -> list[Difference]:
    """Edits that only punctuation keeps apart are one edit: such a match is chance."""
    edits: list[Difference] = []
    for edit in between(common(keys(old), keys(new)), range(len(old)), range(len(new))):
        kept = old[edits[-1].old.stop : edit.old.start] if edits else []
        if edits and not any(WORD.search(token.key) for token in kept):
            edit = joined(edits.pop(), edit)
        edits.append(edit)
    return edits


def _breaks(source: Source, last: Token) -> bool:
    """Whether the line break after `last` means something."""
    if last.key == BREAK or source.language is Language.PROSE:
        return False
    if source.language is Language.C:
        first = source.whole_statements(range(last.line, last.line)).start
        ends = last.role == "code" and last.text in ";{}"
        return not source.continues(last.line + 1) and (ends or source.stripped[first][:1] == "#")
    return not source.continues(last.line + 1) and source.kinds[last.line] is not LineKind.COMMENT


def _pieces(source: Source, span: range) -> Iterator[tuple[int, int, str]]:
    """Short strings and comments are one token each. Long ones are words."""
    text, literals = source.text, source.literals
    position, end = source.offsets[span.start], source.offsets[span.stop]
    code, role = (_PROSE, "prose") if source.language is Language.PROSE else (_CODE, "code")
    for index in range(max(bisect_left(literals, (position, 0)) - 1, 0), len(literals)):
        start, stop = literals[index]
        if start >= end:
            break
        if stop > position:
            yield from ((*m.span(), role) for m in code.finditer(text, position, start))
            if text.startswith(('"""', "'''", "/*"), start) or "\n" in text[start:stop]:
                words = _PROSE.finditer(text, max(start, position), min(stop, end))
                yield from ((*m.span(), "prose") for m in words)
            else:
                yield start, stop, "string" if text[start] in "\"'" else "comment"
            position = stop
    yield from ((*m.span(), role) for m in code.finditer(text, position, end))
