"""Edits to Python code that are no part of a fix: a version number, prose and annotations."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Collection, Iterator
from copy import deepcopy
from difflib import SequenceMatcher
from typing import Union

_Function = Union[ast.FunctionDef, ast.AsyncFunctionDef]
_LAZY_ANNOTATIONS = b"from __future__ import annotations"
_NEAR = 3  # a hunk may start in the blank lines above its function
_COMMENT_OR_BLANK = re.compile(rb"\s*(#.*)?")
_VERSION = re.compile(
    rb"""(?i)_*(version(_info|_tuple)?|build)_*\s*(:[^=]+)?=\s*(["'(]+v?\d.*|0x\w+)\s*"""
)


def without_version_bump(before: bytes, after: bytes) -> bytes:
    """A patched release keeps its own number, though the fix was committed with the next one."""
    old, new = (_lines_matching(_VERSION, source) for source in (before, after))
    return _without(before, after, old, new) if old and len(old) == len(new) else after


def without_prose(before: bytes, after: bytes) -> bytes:
    """`after` without the edits that change only docstrings, comments or blank lines."""
    plain = _without(before, after, _prose_lines(before), _prose_lines(after))
    # What looks like a comment may be inside a string, and half a docstring may have been undone.
    return plain if (code := code_of(after)) and code == code_of(plain) else after


def parse_python(source: bytes) -> ast.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of old escape sequences, meant for its authors
            return ast.parse(source)
    except (SyntaxError, ValueError):
        return None


def code_of(source: bytes) -> str | None:
    tree = parse_python(source)
    for node in ast.walk(tree) if tree else ():
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [statement for statement in body if not _is_docstring(statement)]
    return ast.dump(tree) if tree else None


def _is_docstring(node: ast.AST) -> bool:
    value = node.value if isinstance(node, ast.Expr) else None
    return isinstance(value, ast.Constant) and isinstance(value.value, str)


def _lines_matching(pattern: re.Pattern[bytes], source: bytes) -> set[int]:
    return {at for at, line in enumerate(source.splitlines()) if pattern.fullmatch(line)}


def _prose_lines(source: bytes) -> set[int]:
    tree = parse_python(source)
    nodes = ast.walk(tree) if tree else ()
    strings = (node for node in nodes if isinstance(node, ast.Expr) and _is_docstring(node))
    inside = {at for node in strings for at in range(node.lineno - 1, node.end_lineno or 0)}
    return inside | _lines_matching(_COMMENT_OR_BLANK, source)


def _without(before: bytes, after: bytes, inert_before: set[int], inert_after: set[int]) -> bytes:
    """`after` without the edits that remove and add only such lines."""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    kept = []
    for _, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        removed, added = set(range(start, end)), set(range(new_start, new_end))
        is_inert = removed <= inert_before and added <= inert_after
        kept += old[start:end] if is_inert else new[new_start:new_end]
    return b"".join(kept)


def spelled_as_release(base: bytes, release: bytes, lines: Collection[int]) -> bytes:
    """`base`, with each function that holds one of `lines` as the release has it.

    Only where the two differ in nothing but annotations, prose and layout. Such drift is the
    commonest cause of a conflict, and hides no change of behaviour that the fix could lean on.
    """
    ours, theirs = parse_python(base), parse_python(release)
    if not (ours and theirs) or (_LAZY_ANNOTATIONS in base and _LAZY_ANNOTATIONS not in release):
        return base
    twins = dict(_functions(theirs.body, ""))
    text, other = base.splitlines(keepends=True), release.splitlines(keepends=True)
    for name, function in reversed(list(_functions(ours.body, ""))):
        span, twin = _span(function), twins.get(name)
        is_near = any(span.start - _NEAR <= line - 1 < span.stop for line in lines)
        if twin and is_near and twin.col_offset == function.col_offset:
            twin_span = _span(twin)
            if _behaviour(function) == _behaviour(twin):
                text[span.start : span.stop] = other[twin_span.start : twin_span.stop]
    return b"".join(text)


def has_same_result(before: bytes, after: bytes, release: bytes) -> bool:
    """Whether the edit changes only functions, and the release has each as the edit leaves it."""
    old, new, held = (_behaviours(source) for source in (before, after, release))
    changed = [name for name in {*old, *new} if old.get(name) != new.get(name)]
    return bool(changed) and "" not in changed and all(held.get(n) == new.get(n) for n in changed)


def _behaviours(source: bytes) -> dict[str, str]:
    """Each function's, by name. Under "" is that of everything else."""
    tree = parse_python(source)
    if tree is None:
        return {"": source.hex()}
    found: dict[str, str] = {}
    for name, function in _functions(tree.body, ""):
        found[name] = found.get(name, "") + _behaviour(function)
        function.body = []
    return {**found, "": ast.dump(_WithoutAnnotations().visit(tree) or tree)}


def _functions(body: list[ast.stmt], prefix: str) -> Iterator[tuple[str, _Function]]:
    for node in body:
        if isinstance(node, ast.ClassDef):
            yield from _functions(node.body, f"{prefix}{node.name}.")
        elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            yield prefix + node.name, node


def _span(function: _Function) -> range:
    first = min(node.lineno for node in (function, *function.decorator_list))
    return range(first - 1, function.end_lineno or first)


def _behaviour(function: _Function) -> str:
    return ast.dump(_WithoutAnnotations().visit(deepcopy(function)) or function)


class _WithoutAnnotations(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> ast.AST | None:
        if _is_docstring(node) or (isinstance(node, ast.AnnAssign) and node.value is None):
            return None
        if isinstance(node, ast.AnnAssign) and node.value:
            node = ast.Assign([node.target], node.value)
        for field in ("annotation", "returns"):
            if hasattr(node, field):
                setattr(node, field, None)
        return self.generic_visit(node)
