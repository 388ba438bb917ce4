"""Looks for added code in a spelling that the release does not use."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from keyword import iskeyword

from .alignment import Alignment
from .draft import Draft, Problem
from .sequences import Edit
from .source import Language, Source
from .tokens import Token, tokenize

_LENGTHS = (3, 2)
_LEAST_REWRITES = 2  # one edited line may be chance


def foreign_idioms(draft: Draft) -> Iterator[Problem]:
    """Phrases that the release's file never has, though it has their lines in other words.

    Such a phrase came with a change of API or of language version between the two.
    """
    release = draft.release
    if release.language not in (Language.PYTHON, Language.C):
        return
    known = _phrases(release, release.span)
    added = [
        (phrase, runs[0])
        for span in draft.written.values()
        for phrase, runs in _phrases(draft.merged, span).items()
        if phrase not in known
    ]
    for base in dict.fromkeys(splice.hunk.base for splice in draft.splices):
        uses = _phrases(base, base.span)
        alignment = Alignment(base, release, Edit(base.span, release.span))
        for phrase, run in added:
            lines = {use[0].line for use in uses.get(phrase, ())}
            images = (alignment.image(line) for line in lines if not alignment.same(line))
            rewritten = [image for image in images if image is not None]
            if len(rewritten) >= _LEAST_REWRITES:
                text = "".join(" " * bool(token.gap) + _word(token) for token in run).strip()
                where = f"see line {min(rewritten) + 1}"
                reason = f"it adds `{text}`, which the release writes another way ({where})"
                yield Problem(run[0].line, reason)


def _phrases(source: Source, span: range) -> dict[tuple[str, ...], list[list[Token]]]:
    """The short runs of tokens that hold a name, by their words."""
    tokens = [token for token in tokenize(source, span) if token.role in ("code", "string")]
    words = list(map(_word, tokens))
    named = [t.is_name and t.text != "self" and not iskeyword(t.text) for t in tokens]
    found = defaultdict(list)
    for length in _LENGTHS:
        for i in range(len(tokens) - length + 1):
            run = slice(i, i + length)
            if all(words[run]) and any(named[run]):  # a line break has no text
                found[tuple(words[run])].append(tokens[run])
    return found


def _word(token: Token) -> str:
    return '"..."' if token.role == "string" else token.text
