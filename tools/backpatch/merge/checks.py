"""Looks for harm in one merged file. Only what neither the release nor the patch had counts."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator

from .calls import mismatched_calls
from .draft import Draft, Problem
from .reach import unreachable_lines
from .source import Language, Source
from .syntax import parse
from .tokens import tokenize

# By pyflakes' names for them, but for the last two.
_FLAKES = {
    "UndefinedName": "it needs `{}`, which the release would not define here",
    "UndefinedLocal": "it uses `{}` before the release assigns it",
    "UndefinedExport": "it exports `{}`, which the release does not define",
    "RedefinedWhileUnused": "it defines `{}`, which the release defines too",
    "MultiValueRepeatedKeyLiteral": "it repeats the release's key `{}`",
    "UnusedVariable": "it leaves `{}` assigned but never read",
    "Call": "a call of `{}` would not fit its parameters",
    "Unreachable": "`{}` would never run, since its block ends before it",
}
Flakes = dict[tuple[str, str], list[int]]


def problems(draft: Draft) -> Iterator[Problem]:
    if draft.merged.language is Language.PYTHON:
        yield from _python(draft)
    elif draft.merged.language is Language.C:
        yield from _brackets(draft)
    elif draft.merged.path.endswith(".json") and (error := _json_error(draft.merged)):
        sides = [draft.release, *(splice.hunk.patched for splice in draft.splices)]
        if not any(map(_json_error, dict.fromkeys(sides))):
            yield Problem(error.lineno - 1, f"the result does not parse: {error.msg}")


def _json_error(source: Source) -> json.JSONDecodeError | None:
    try:
        json.loads(source.text)
    except json.JSONDecodeError as error:
        return error
    return None


def flakes(source: Source) -> Flakes | SyntaxError:
    from pyflakes.checker import Checker

    tree = parse(source)
    if isinstance(tree, SyntaxError):
        return tree
    found: Flakes = defaultdict(list)
    for name, line in mismatched_calls(tree):
        found["Call", name].append(line - 1)
    for line in unreachable_lines(tree):
        found["Unreachable", source.stripped[line - 1]].append(line - 1)
    try:
        messages = Checker(tree, source.path, withDoctest=False).messages
    except RecursionError:
        return SyntaxError("it nests too deeply to check")
    for message in messages:
        kind = type(message).__name__
        if kind in _FLAKES:
            found[kind, str(message.message_args[0])].append(message.lineno - 1)
    return found


def _python(draft: Draft) -> Iterator[Problem]:
    found = flakes(draft.merged)
    if not found:
        return
    excused: list[Flakes] = []
    for source in dict.fromkeys([draft.release, *(s.hunk.patched for s in draft.splices)]):
        before = flakes(source)
        if isinstance(before, SyntaxError):
            return
        excused.append(before)
    if isinstance(found, SyntaxError):
        yield Problem((found.lineno or 1) - 1, f"the result does not parse: {found.msg}")
        return
    written = {line for span in draft.written.values() for line in span}
    for key, lines in found.items():
        if len(lines) > sum(len(each.get(key, ())) for each in excused):
            kind, name = key
            for line in [line for line in lines if line in written] or lines:
                yield Problem(line, _FLAKES[kind].format(name), name)


def _brackets(draft: Draft) -> Iterator[Problem]:
    """Each hunk must open and close as many brackets here as it does in the patch."""
    for index, span in draft.written.items():
        splice = draft.splices[index]
        hunk = splice.hunk
        ours = _opened(draft.merged, span) - _opened(draft.release, splice.span)
        if ours != _opened(hunk.patched, hunk.new) - _opened(hunk.base, hunk.old):
            yield Problem(span.start, "the result does not parse: its brackets do not pair up")


def _opened(source: Source, span: range) -> int:
    code = [token.text for token in tokenize(source, span) if token.role == "code"]
    return sum(map(code.count, "([{")) - sum(map(code.count, ")]}"))
