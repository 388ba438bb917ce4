"""Finds Python statements that can never run."""

from __future__ import annotations

import ast
from collections.abc import Iterator

_EXITS = (ast.Return, ast.Raise, ast.Continue, ast.Break)


def unreachable_lines(module: ast.Module) -> Iterator[int]:
    """The line of each statement that follows an exit from its block."""
    for node in ast.walk(module):
        for field in "body", "orelse", "finalbody":
            if isinstance(block := getattr(node, field, None), list):
                pairs = zip(block, block[1:])
                yield from (after.lineno for before, after in pairs if isinstance(before, _EXITS))
