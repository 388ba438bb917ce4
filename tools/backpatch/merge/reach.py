"""Finds Python statements that can never run."""

from __future__ import annotations

import ast
from collections.abc import Iterator

_EXITS = (ast.Return, ast.Raise, ast.Continue, ast.Break)


def unreachable_lines(node: ast.AST) -> Iterator[int]:
    """The line of each statement that follows an exit from its block."""
    for field in "body", "orelse", "finalbody", "handlers", "cases":
        block = getattr(node, field, [])
        pairs = zip(block, block[1:])
        yield from (after.lineno for before, after in pairs if isinstance(before, _EXITS))
        for child in block:
            yield from unreachable_lines(child)
