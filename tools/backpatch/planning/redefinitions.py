"""Python definitions that a later one replaces. A fix in one of those never runs."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from functools import lru_cache

from ..tree import File

_DEFINITION = re.compile(rb"\n([ \t]*)(?:(?:def|async def|class) +(\w+)|(\w+) = )")
_IMPORTED = re.compile(rb"\nfrom \S+ import (\([^)]*|.*)")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
# Any other decorator may keep its function, as `overload` and `register` do.
_PLAIN_DECORATORS = {"staticmethod", "classmethod", "property"}

# By name, such as Store.write: the definitions that nothing uses, and last the one that counts.
_Bindings = dict[str, list[ast.stmt]]


def lost_change(
    path: str, before: File | None, after: File | None, held: File | None = None
) -> str:
    """Why the change from `before` to `after` does nothing, if it does nothing.

    `held` is another release's file that has the same change.
    """
    held = held or after
    if not (path.endswith(".py") and before and after and held and _may_redefine(held.data)):
        return ""
    for name, (*replaced, last) in _bindings(held.data).items():
        made = _forms(after, name) - _forms(before, name) if replaced else set()
        if made and ast.dump(last) not in made:
            return f"the patch changes {name}, which line {last.lineno} defines again"
    return ""


def _forms(file: File, name: str) -> set[str]:
    return set(map(ast.dump, _bindings(file.data).get(name, ())))


@lru_cache(maxsize=64)
def _may_redefine(data: bytes) -> bool:
    """A look at the text, since parsing every patched file is slow."""
    text, around = b"\n" + data, dict[int, set[bytes]]()  # the names defined so far, by indentation
    imported = set(re.findall(rb"\w+", b" ".join(_IMPORTED.findall(text))))
    for indent, defined, assigned in _DEFINITION.findall(text):
        is_imported = not indent and defined in imported
        if is_imported or (defined or assigned) in around.get(len(indent), ()):
            return True
        if defined:
            around = {depth: names for depth, names in around.items() if depth <= len(indent)}
            around.setdefault(len(indent), set()).add(defined)
    return False


@lru_cache(maxsize=4)
def _bindings(data: bytes) -> _Bindings:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # other people's invalid escapes are not our concern
        try:
            return _in_block(ast.parse(data).body, "")
        except (SyntaxError, ValueError, RecursionError):
            return {}


def _in_block(block: Sequence[ast.stmt], prefix: str) -> _Bindings:
    """What an `if` or a `try` defines is left out, since it may not run."""
    found: _Bindings = {}
    unused: set[str] = set()
    for statement in block:
        unused -= set(_used_at_once(statement))  # as by `old = read`, so that it lives on
        for name in _bound(statement):
            earlier = found[prefix + name] if name in unused else []
            found[prefix + name] = [*earlier, statement]
            unused.discard(name)
            if _is_plain_definition(statement):
                unused.add(name)
    classes = {node.name: node for node in block if isinstance(node, ast.ClassDef)}
    for name, node in classes.items():
        found |= _in_block(node.body, f"{prefix}{name}.")
    return found


def _is_plain_definition(statement: ast.stmt) -> bool:
    if not isinstance(statement, _DEFINITIONS):
        return False
    return _PLAIN_DECORATORS.issuperset(map(ast.unparse, statement.decorator_list))


def _bound(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.ImportFrom):
        return [alias.asname or alias.name for alias in statement.names]
    if isinstance(statement, ast.Assign):
        return [target.id for target in statement.targets if isinstance(target, ast.Name)]
    return [statement.name] if isinstance(statement, _DEFINITIONS) else []


def _used_at_once(node: ast.AST) -> Iterator[str]:
    """A function's body runs later, and then finds the last definition."""
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
        yield node.id
    later = node.body if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) else []
    for child in ast.iter_child_nodes(node):
        if child not in later:
            yield from _used_at_once(child)
