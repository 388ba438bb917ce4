"""Compares added code with the release's own: its spelling, and what it has already."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from keyword import iskeyword

from .alignment import Alignment
from .draft import Draft, Problem
from .hunks import distinctive_lines
from .layout import same_statement
from .look_alikes import enclosing
from .sequences import Difference
from .source import WORD, Language, Source
from .tokens import Token, tokenize

Phrase = tuple[str, ...]

_LENGTHS = (3, 2)
_LEAST_REWRITES = 2  # one edited line may be chance


def repeated_lines(draft: Draft) -> Iterator[Problem]:
    """Hunks that the release has elsewhere in the same function, so that they would run twice."""
    release = draft.release
    bases = {splice.hunk.base for splice in draft.splices}
    its_own = {base: distinctive_lines(release.lines, base.lines) for base in bases}
    for index, span in draft.written.items():
        splice = draft.splices[index]
        added = distinctive_lines(splice.lines, release[splice.span])
        if repeated := added & its_own[splice.hunk.base]:
            scope = enclosing(release, splice.span, splice.lines)
            repeated &= set(map(str.strip, release[scope.lines])) if scope else repeated
        if repeated and 2 * len(repeated) >= len(added):
            reason = f"the release has `{min(repeated)}` already, in another place"
            yield Problem(span.start, reason)


def unfamiliar_phrases(draft: Draft) -> Iterator[Problem]:
    """Phrases that the release's file never has, though it has their lines in other words.

    Such a phrase came with a change of API or of language version between the two.
    """
    release = draft.release
    if release.language not in (Language.PYTHON, Language.C):
        return
    added = {
        phrase: runs[0]
        for span in draft.written.values()
        for phrase, runs in _phrases(draft.merged, span).items()
    }
    names = {token.text for run in added.values() for token in run if _is_own_name(token)}
    for base in dict.fromkeys(splice.hunk.base for splice in draft.splices):
        for phrase, lines in _rewritten_phrases(base, release, names).items():
            if phrase in added and len(lines) >= _LEAST_REWRITES and not _has(release, phrase):
                run = added[phrase]
                text = "".join(f" {_word(t)}" if t.gap else _word(t) for t in run).strip()
                where = f"see line {min(lines) + 1}"
                reason = f"it adds `{text}`, which the release writes another way ({where})"
                yield Problem(run[0].line, reason)


def _rewritten_phrases(base: Source, release: Source, names: set[str]) -> dict[Phrase, list[int]]:
    """For each phrase of the base near these names, the release's edited lines for it."""
    alignment = Alignment(base, release, Difference(base.span, release.span))
    kept, found = set(release.stripped), defaultdict(list)
    for i, line in enumerate(base.stripped):
        edited = line not in kept and names.intersection(WORD.findall(line))
        if edited and (counterpart := alignment.counterpart(i)) is not None:
            if same_statement(base, i, release, counterpart):
                continue
            for phrase in _phrases(base, range(i, i + 1)):
                found[phrase].append(counterpart)
    return found


def _has(source: Source, phrase: Phrase) -> bool:
    name = max(filter(WORD.fullmatch, phrase), key=len)
    lines = (i for i, line in enumerate(source.lines) if name in line)
    around = (range(max(i - 1, 0), min(i + 2, len(source.lines))) for i in lines)
    return any(phrase in _phrases(source, span) for span in around)


def _is_own_name(token: Token) -> bool:
    return token.is_name and token.text != "self" and not iskeyword(token.text)


def _phrases(source: Source, span: range) -> dict[Phrase, list[list[Token]]]:
    """The short runs of tokens that hold a name, by their words."""
    tokens = [token for token in tokenize(source, span) if token.role in ("code", "string")]
    words = list(map(_word, tokens))
    named = list(map(_is_own_name, tokens))
    found = defaultdict(list)
    for length in _LENGTHS:
        for i in range(len(tokens) - length + 1):
            run = slice(i, i + length)
            if all(words[run]) and any(named[run]):  # a line break has no text
                found[tuple(words[run])].append(tokens[run])
    return found


def _word(token: Token) -> str:
    return '"..."' if token.role == "string" else token.text
