"""Mistakes in Python that a fix brings in, and that show without running it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

from ..merge.checks import Flakes, flakes
from ..merge.source import Source
from .stack import StackedFix

_WORDS = {
    "UndefinedName": "`{}` is not defined",
    "UndefinedLocal": "`{}` is used before it is assigned",
    "UndefinedExport": "`{}` is exported, and not defined",
    "Call": "a call of `{}` does not fit its parameters",
}


def new_mistakes(layer: StackedFix) -> Iterator[str]:
    for path, file in layer.changes.items():
        if not (file and path.endswith(".py") and (found := _mistakes(path, file.data))):
            continue
        old = layer.before.read(path)
        known = _mistakes(path, old.data if old else b"")
        if isinstance(known, SyntaxError):  # it is written for another Python
            continue
        if isinstance(found, SyntaxError):
            yield f"warning: {path}:{found.lineno}: it does not parse: {found.msg}"
            continue
        for (kind, name), lines in found.items():
            if kind in _WORDS and len(lines) > len(known.get((kind, name), ())):
                yield f"warning: {path}:{lines[-1] + 1}: {_WORDS[kind].format(name)}"


@lru_cache(maxsize=16)
def _mistakes(path: str, data: bytes) -> Flakes | SyntaxError:
    return flakes(Source(path, data.decode("utf-8-sig", "replace")))
