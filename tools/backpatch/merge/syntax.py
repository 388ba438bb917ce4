"""Python's own reading of a file."""

from __future__ import annotations

import ast
import warnings
from functools import lru_cache

from .source import Source, encode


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
