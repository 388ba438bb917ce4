"""Finds calls that do not fit a function of the same Python file."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def mismatched_calls(module: ast.Module) -> Iterator[tuple[str, int]]:
    """The callee and line of each `f(...)` or `self.f(...)` that would raise TypeError."""
    functions = _signatures(module.body)
    for statement in module.body:
        methods = _signatures(statement.body) if isinstance(statement, ast.ClassDef) else {}
        for call in ast.walk(statement):
            if not isinstance(call, ast.Call):
                continue
            callee = call.func
            if isinstance(callee, ast.Name):
                name, known, bound = callee.id, functions, 0
            elif isinstance(callee, ast.Attribute) and getattr(callee.value, "id", "") == "self":
                name, known, bound = callee.attr, methods, 1
            else:
                continue
            if name in known and not _binds(call, known[name], bound):
                yield name, call.lineno


def _signatures(body: list[ast.stmt]) -> Mapping[str, ast.arguments]:
    """A decorator may change a signature, so those functions are left out."""
    return {f.name: f.args for f in body if isinstance(f, _FUNCTIONS) and not f.decorator_list}


def _binds(call: ast.Call, signature: ast.arguments, bound: int) -> bool:
    positional = [each.arg for each in signature.posonlyargs + signature.args]
    keywords = {each.arg for each in call.keywords if each.arg}
    named = {each.arg for each in signature.args + signature.kwonlyargs}
    if not signature.kwarg and keywords - named:
        return False
    if len(keywords) < len(call.keywords) or any(isinstance(a, ast.Starred) for a in call.args):
        return True
    given = bound + len(call.args)
    required = positional[given : len(positional) - len(signature.defaults)]
    required += [
        a.arg for a, default in zip(signature.kwonlyargs, signature.kw_defaults) if not default
    ]
    too_many = given > len(positional) and not signature.vararg
    return (
        not too_many
        and keywords >= set(required)
        and not keywords & named & set(positional[:given])
    )
