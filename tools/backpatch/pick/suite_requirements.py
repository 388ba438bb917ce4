"""What upstream's tests need installed. Only what its repository declares is ever chosen."""

from __future__ import annotations

import ast
import configparser
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from .._util.toml import tomllib
from ..tree import Tree
from .inert_edits import parse_python
from .layout import PackageLayout, text_of

_LISTS = re.compile(r"(?i)(.*(requirements|test)[^/]*|.*requirements/[^/]*)\.(txt|in)")
_SETTINGS = ("pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "noxfile.py")
_MISSING_MODULE = re.compile(r"(?:No module named|could not import) '(\w+)'")
_MISSING_PLUGIN = re.compile(r"fixture '\w+' not found|async def function")
_ASKS_FOR_PACKAGE = re.compile(r"(?i)\b(install|installed|requires?|required|not available)\b")
# These measure, reorder or lint tests, and no test needs them.
_NO_FIXTURES = re.compile(r"pytest-(cov|xdist|random.*|flake.*|mypy.*|runner|sugar|codspeed|ruff)")


class DeclaredRequirements:
    """Every requirement that the repository's files state, whatever they state it for."""

    def __init__(self, tree: Tree, layout: PackageLayout, project: str) -> None:
        self._declared: dict[str, str] = {}
        for requirement in _stated(tree, layout):
            name = canonicalize_name(requirement.name)
            known = self._declared.get(name)
            if not known or (requirement.specifier and not Requirement(known).specifier):
                self._declared[name] = str(requirement)
        self._declared.pop(project, None)

    def for_module(self, module: str) -> list[str]:
        """`yaml` finds PyYAML, and `multipart` python-multipart."""
        if module in getattr(sys, "stdlib_module_names", ()):
            return []
        wanted = canonicalize_name(module.strip("_"))
        names = (wanted, f"py{wanted}", f"python-{wanted}", f"{wanted}-python", f"pytest-{wanted}")
        return [self._declared[name] for name in names if name in self._declared][:1]

    def for_failure(self, message: str) -> list[str]:
        """What may be missing, going by a test's error or its reason to skip."""
        if module := missing_module(message):
            return self.for_module(module)
        if _MISSING_PLUGIN.search(message):
            plugins = (name for name in self._declared if name.startswith("pytest-"))
            return [self._declared[name] for name in plugins if not _NO_FIXTURES.fullmatch(name)]
        # As in "this module requires httpx", which a project says of its optional dependencies.
        words = re.findall(r"[\w-]{3,}", message) if _ASKS_FOR_PACKAGE.search(message) else []
        names = map(canonicalize_name, words)
        return [self._declared[name] for name in names if name in self._declared]


def missing_module(message: str) -> str | None:
    found = _MISSING_MODULE.search(message)
    return found[1] if found else None


def lacks_plugin(message: str) -> bool:
    return bool(_MISSING_PLUGIN.search(message))


def imported_modules(sources: Iterable[bytes]) -> list[str]:
    """The top-level names that these modules import as they load."""
    names = set()
    for tree in filter(None, map(parse_python, sources)):
        for node in tree.body:
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.add(node.module)
    return sorted({name.partition(".")[0] for name in names})


def _stated(tree: Tree, layout: PackageLayout) -> Iterator[Requirement]:
    own = (path for path in layout.paths if path.startswith(layout.root))
    lists = [p for p in own if p.count("/") <= layout.root.count("/") + 1 and _LISTS.fullmatch(p)]
    # Those for tests come first, and what people wrote before what was compiled from it.
    lists.sort(key=lambda path: ("test" not in path, "dev" not in path, path.endswith("txt"), path))
    for path in (*lists, *(layout.root + name for name in _SETTINGS)):
        for candidate in _candidates(path, text_of(tree, path)):
            with suppress(InvalidRequirement):
                requirement = Requirement(candidate.strip())
                marker, requirement.marker = requirement.marker, None
                if not requirement.url and (not marker or marker.evaluate({"extra": "test"})):
                    yield requirement


def _candidates(path: str, text: str) -> list[str]:
    if path.endswith(".py"):
        return _setup_candidates(text)
    if path.endswith(".toml"):
        return _toml_candidates(text)
    if path.endswith((".ini", ".cfg")):
        text = _ini_lists(text)
    return re.findall(r"(?m)^[ \t]*(\w[^#\\\n]*)", text)


def _setup_candidates(text: str) -> list[str]:
    """The strings in lists whose name speaks of requirements, and in nox's `session.install`."""
    tree = parse_python(text.encode())
    listed, installed = list[ast.expr](), list[ast.expr]()
    for node in ast.walk(tree) if tree else ():
        if isinstance(node, (ast.keyword, ast.Assign)):
            name = node.arg if isinstance(node, ast.keyword) else ast.unparse(node.targets[0])
            if re.search("(?i)require|deps|extras", name or ""):
                lists = (each for each in ast.walk(node.value) if isinstance(each, ast.List))
                listed += (item for each in lists for item in each.elts)
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "install":
            installed += node.args
    values = (item.value for item in (*listed, *installed) if isinstance(item, ast.Constant))
    return [value for value in values if isinstance(value, str)]


def _ini_lists(text: str) -> str:
    parser = configparser.RawConfigParser(strict=False)
    with suppress(configparser.Error):
        parser.read_string(text)
    return "\n".join(
        value
        for section in parser.sections()
        for key, value in parser.items(section)
        if key == "deps" or "require" in f"{section} {key}"
    )


def _toml_candidates(text: str) -> list[str]:
    """The lists and Poetry's tables under any key that speaks of dependencies."""

    def walk(value: object, inside: bool) -> Iterator[str]:
        if isinstance(value, list) and inside:
            yield from (item for item in value if isinstance(item, str))
        elif isinstance(value, dict):
            for key, child in value.items():
                if inside and isinstance(child, str) and key != "version":
                    yield key
                yield from walk(child, inside or "dependenc" in key)

    with suppress(tomllib.TOMLDecodeError):
        return list(walk(tomllib.loads(text), False))
    return []
