"""Which tests a commit adds or changes."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from ..tree import File, Tree
from .inert_edits import parse_python
from .layout import PackageLayout, is_test_module, text_of

_MOST_MODULES_FOR_DATA = 5


@dataclass(frozen=True)
class ChangedTests:
    """By module, under the repository's paths. A module with no names counts whole."""

    functions: dict[str, set[str]]
    added: set[tuple[str, str]]  # the module and name of each that is new


def changed_tests(
    before: Tree, after: Tree, paths: Sequence[str], layout: PackageLayout
) -> ChangedTests:
    functions, added = {}, set()
    modules = [path for path in paths if is_test_module(path) and after.read(path)]
    for path in modules:
        old, new = (_definitions(tree.read(path)) for tree in (before, after))
        changed = {key[-1] for key in new if new[key] != old.get(key)}
        tests = {key[-1] for key in new if key[-1].startswith("test")}
        # A case is often one more row of a table, or a change to a helper.
        helpers = [f"'{name}'" for name in changed - tests]
        using = {key[-1] for key in new if any(name in new[key] for name in helpers)}
        if changed:
            functions[path] = (changed | using) & tests
        added |= {(path, name) for name in tests - {key[-1] for key in old}}
    if not functions:
        data = [path for path in paths if path not in modules and after.read(path)]
        functions = {module: set() for module in _readers(after, data, layout)}
    return ChangedTests(functions, added)


def _definitions(file: File | None) -> dict[tuple[str, ...], str]:
    """The code of each function and variable, by its classes and name."""
    tree = parse_python(file.data) if file else None
    if file and tree is None:
        return {("",): file.data.hex()}
    found: dict[tuple[str, ...], str] = {}
    for key, node in _named_nodes(tree.body if tree else [], ()):
        found[key] = found.get(key, "") + ast.dump(node)
    return found


def _named_nodes(
    body: list[ast.stmt], classes: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], ast.AST]]:
    for node in body:
        if isinstance(node, ast.ClassDef):
            yield from _named_nodes(node.body, (*classes, node.name))
            for part in (*node.bases, *node.decorator_list):
                yield (*classes, node.name), part
        elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            yield (*classes, node.name), node
        elif not isinstance(node, (ast.Import, ast.ImportFrom)):
            names = (each.id for each in ast.walk(node) if isinstance(each, ast.Name))
            if name := next(names, None):
                yield (*classes, name), node


def _readers(tree: Tree, data: Sequence[str], layout: PackageLayout) -> list[str]:
    """The test modules that name one of these data files, or else its folder."""
    folders = {layout.test_folder(path) for path in data} - {None}
    modules = (p for p in sorted(layout.paths) if is_test_module(p))
    texts = {path: text_of(tree, path) for path in modules if layout.test_folder(path) in folders}
    readers: list[str] = []
    for path in (each for each in data if layout.test_folder(each)):
        inner = PurePosixPath(path.removeprefix(layout.test_folder(path) or ""))
        for name in (inner.stem, *reversed(inner.parts[:-1])):
            word = re.compile(rf"""["'/]{re.escape(name)}["'/.]""")
            if found := [module for module, text in texts.items() if word.search(text)]:
                readers += found
                break
    return list(dict.fromkeys(readers))[:_MOST_MODULES_FOR_DATA]
