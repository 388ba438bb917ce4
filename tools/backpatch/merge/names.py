"""Looks for names that the patch takes for granted and the release lacks, across files."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from keyword import iskeyword
from pathlib import PurePosixPath

from ..tree import Tree
from .draft import Draft, Problem
from .search import Search
from .source import Language, Source, decode, encode
from .syntax import parse
from .tokens import tokenize

_HEADER = re.compile(r"\.(h|hh|hpp|cuh|inl)\b")
_BUILT_IN = {name for kind in (str, bytes, list, dict, set, int, type) for name in dir(kind)}


@dataclass
class NameChecks:
    """`patched` is the base with the patch, and `merged` the target with the merge."""

    patched: Tree
    merged: Tree
    search: Search
    drifted: bool
    cautious: bool = False
    drafts: Sequence[Draft] = ()

    @cached_property
    def base_search(self) -> Search:
        return Search(self.search.base, self.search.base)

    def problems(self, draft: Draft) -> Iterator[Problem]:
        if draft.merged.language is Language.PYTHON:
            yield from self._imports(draft)
        if draft.merged.language in (Language.PYTHON, Language.C):
            yield from self._missing_names(draft)

    def _missing_names(self, draft: Draft) -> Iterator[Problem]:
        """Attributes, and C names, that the base has and no file of the release has."""
        merged = draft.merged
        known = {*draft.release.words, *_BUILT_IN}
        for index, span in draft.written.items():
            hunk = draft.splices[index].hunk
            for line, name in _references(merged, span):
                is_nearby = name in hunk.base.words
                # A name that only the base's other files have may be a library's, and harmless.
                if name in known or not (is_nearby or self.cautious):
                    continue
                known.add(name)
                defined = _defines(hunk.base, name)
                if not (defined or self.drifted) or _defines(merged, name):
                    continue
                if not _anywhere(self.search, name, merged, private=defined) and (
                    is_nearby or self._is_from_another_file(name, merged)
                ):
                    yield Problem(
                        line, f"it uses `{name}`, which the base has and the release lacks"
                    )

    def _is_from_another_file(self, name: str, merged: Source) -> bool:
        """Whether the base had it before the patch, and the patch does not define it anew."""
        return _anywhere(self.base_search, name, merged) and not any(
            _defines(draft.merged, name) for draft in self.drafts
        )

    def _imports(self, draft: Draft) -> Iterator[Problem]:
        """Names from the project's own modules: those imported, and attributes of a module."""
        written = {line for span in draft.written.values() for line in span}
        tree = parse(draft.merged)
        if isinstance(tree, SyntaxError):
            return
        path, modules = draft.merged.path, {}
        nodes = list(ast.walk(tree))
        wanted: list[tuple[int, str, str]] = []
        for node in nodes:
            if isinstance(node, ast.Import):
                modules.update({a.asname: a.name for a in node.names if a.asname})
                wanted += [(node.lineno, alias.name, "") for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                module = "." * node.level + (node.module or "")
                modules.update({a.asname or a.name: _dotted(module, a.name) for a in node.names})
                lines = range(node.lineno - 1, node.end_lineno or 0)
                line = next((i + 1 for i in lines if i in written), node.lineno)
                wanted += [(line, module, alias.name) for alias in node.names]
        wanted += [
            (node.lineno, modules[node.value.id], node.attr)
            for node in nodes
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)
            if isinstance(node.value, ast.Name) and node.value.id in modules
        ]
        for line, module, name in wanted:
            if line - 1 in written and self._lost(path, module, name):
                what = f"`{name}` of `{module}`" if name else f"the module `{module}`"
                yield Problem(line - 1, f"it uses {what}, which the release lacks")

    def _lost(self, path: str, module: str, name: str) -> bool:
        return _offers(self.patched, path, module, name) is True and (
            _offers(self.merged, path, module, name) is False
        )


def _anywhere(search: Search, name: str, like: Source, *, private: bool = False) -> bool:
    """What a C file declared for itself, it can now get only from a header."""
    paths = search.containing(encode(name), like.path)
    if private and like.language is Language.C:
        paths = (path for path in paths if _HEADER.search(path))
    return any(_mentions(decode(search.data(path)), name) for path in paths)


def _dotted(module: str, name: str) -> str:
    return module + name if module.endswith(".") else f"{module}.{name}"


def _module(tree: Tree, path: str, module: str) -> bytes | None:
    """A module's text, as the file at `path` would import it. The tree may be one package."""
    parts = module.lstrip(".").split(".")
    level = len(module) - len(module.lstrip("."))
    folders = list(PurePosixPath(path).parents)
    if level:
        stems = [folder.joinpath(*parts) for folder in folders[level - 1 : level]]
    else:
        stems = [
            folder.joinpath(*parts)
            for folder in folders
            if folder == folders[-1] or not tree.read(f"{folder}/__init__.py")
        ]
        if len(parts) > 1 and tree.read("__init__.py"):
            stems.append(PurePosixPath(*parts[1:]))
    candidates = (each for stem in stems for each in (f"{stem}.py", str(stem / "__init__.py")))
    return next((file.data for file in map(tree.read, candidates) if file), None)


def _offers(tree: Tree, path: str, module: str, name: str) -> bool | None:
    """Whether the import would work. None if the module makes up its names as it runs."""
    data = _module(tree, path, module)
    if name and _module(tree, path, _dotted(module, name)) is not None:
        return True
    if data is None or not name or name == "*":
        return data is not None
    if _mentions(decode(data), name):
        return True
    return None if re.search(rb"import \*|globals\(\)", data) else False


def _references(source: Source, span: range) -> Iterator[tuple[int, str]]:
    tokens = tokenize(source, span)
    for before, token in zip(tokens, tokens[1:]):
        if token.is_name and not iskeyword(token.text):
            first = source.stripped[source.whole_statements(range(token.line, token.line)).start]
            if source.language is Language.C or (
                before.text == "." and not first.startswith(("import ", "from "))
            ):
                yield token.line, token.text


def _mentions(text: str, name: str) -> bool:
    return name in text and bool(re.search(rf"\b{name}\b", text))


def _defines(source: Source, name: str) -> bool:
    if source.language is Language.PYTHON:
        pattern = rf"\b(?:def|class) {name}\b|(?:^\s*|\.){name}(?:: | = )"
    else:
        typed = rf"^\s*(?!return\b|else\b|goto\b)(?:\w+[ *&]+)+{name}\s*[=;,(\[]"
        pattern = rf"#\s*define\s+{name}\b|^{name}\s*\(|{typed}"
    return any(re.search(pattern, line) for line in source.lines if name in line)
