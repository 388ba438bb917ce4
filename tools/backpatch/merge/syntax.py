"""Python's own reading of a file."""

from __future__ import annotations

import ast
import warnings
from contextlib import suppress
from functools import lru_cache

from .source import Source, encode

# What makes a whole program of a statement, a block's first line, `elif`, `except`, a decorator.
_SURROUNDINGS = ("{}", "{} 0", "if 0: 0\n{} 0", "try: 0\n{} 0", "{}def f(): 0")


@lru_cache(maxsize=4)
def parse(source: Source) -> ast.Module | SyntaxError:
    """The compiler runs too, since only it rejects a repeated keyword or a stray `return`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # other people's invalid escapes are not our concern
        try:
            tree = ast.parse(encode(source.text))
            compile(tree, source.path, "exec", dont_inherit=True)
        except SyntaxError as error:
            return error
        except (ValueError, RecursionError) as error:
            return SyntaxError(str(error))
    return tree


@lru_cache(maxsize=4096)
def statement_tree(text: str) -> str | None:
    """A statement or a block's first line, without its layout. None if it cannot stand alone."""
    for template in _SURROUNDINGS:
        with warnings.catch_warnings(), suppress(SyntaxError, ValueError, RecursionError):
            warnings.simplefilter("ignore")
            return ast.dump(ast.parse(template.format(text.lstrip())))
    return None
