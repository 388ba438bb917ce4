"""The engine knows no project, and the kernel package can be copied anywhere."""

import ast
import re
import sys
from collections import Counter
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
ENGINE = sorted((ROOT / "tools").rglob("*.py"))
KERNELS = sorted((ROOT / "kernels").rglob("*.py"))
# Each part of the engine imports only from the lines above its own.
LAYERS = [
    "errors tree",
    "_util",
    "distributions",
    "diff lockfiles",
    "merge workspace",
    "planning",
    "releases",
    "targets",
    "status audit matrix",
    "maintain publishing",
    "pick",
    "cli _api",
    "__main__ _compat",
    "__init__",
]


@cache
def nodes(path):
    return list(ast.walk(ast.parse(path.read_bytes(), feature_version=(3, 9))))


@pytest.fixture(scope="module", autouse=True)
def _forget_the_trees():
    yield
    nodes.cache_clear()  # or each later test's garbage collection walks them


def absolute_imports(path):
    for node in nodes(path):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def engine_imports(path):
    """The modules of the engine that `path` imports, as tuples of names."""
    package = path.relative_to(ROOT / "tools/backpatch").parts[:-1]
    for node in nodes(path):
        if isinstance(node, ast.ImportFrom) and node.level:
            start = package[: len(package) - node.level + 1]
            if node.module:
                yield (*start, *node.module.split("."))
            else:
                yield from ((*start, a.name) for a in node.names if a.name != "__version__")


def part_of(path):
    return path.relative_to(ROOT / "tools/backpatch").parts[0].removesuffix(".py")


def code_of(path):
    """The module's names and strings. Docstrings are left out, as help may show a real release."""
    statements = (node.value for node in nodes(path) if isinstance(node, ast.Expr))
    docstrings = {node for node in statements if isinstance(node, ast.Constant)}
    values = (v for node in nodes(path) if node not in docstrings for v in vars(node).values())
    return " ".join(str(value) for value in values if isinstance(value, (str, bytes)))


def test_the_engine_knows_nothing_of_the_projects_or_the_kernels():
    words = re.compile(r"vllm|flashinfer|torch|triton|attention|backpatch_kernels", re.IGNORECASE)
    assert ENGINE
    assert not {path: found for path in ENGINE if (found := words.findall(code_of(path)))}


def test_each_layer_imports_only_those_above_it():
    rank = {part: number for number, line in enumerate(LAYERS) for part in line.split()}
    assert {part_of(path) for path in ENGINE} == rank.keys()
    wrong = [
        f"{path.relative_to(ROOT)} imports {'.'.join(module)}"
        for path in ENGINE
        for module in engine_imports(path)
        if module[0] != part_of(path) and rank[module[0]] >= rank[part_of(path)]
    ]
    assert not wrong


def test_no_two_classes_share_a_name():
    classes = (node for path in ENGINE for node in nodes(path) if isinstance(node, ast.ClassDef))
    assert not [name for name, n in Counter(node.name for node in classes).items() if n > 1]


def test_only_the_command_line_uses_click():
    users = {part_of(path) for path in ENGINE if "click" in absolute_imports(path)}
    assert users - {"_compat"} == {"cli"}


@pytest.mark.skipif(sys.version_info < (3, 10), reason="needs sys.stdlib_module_names")
def test_the_kernels_import_only_torch_triton_and_the_standard_library():
    imported = {name for path in KERNELS for name in absolute_imports(path)}
    assert imported - sys.stdlib_module_names == {"torch", "triton"}


def test_no_relative_import_leaves_the_kernel_package():
    for path in KERNELS:
        depth = len(path.relative_to(ROOT / "kernels").parts) - 1
        levels = [node.level for node in nodes(path) if isinstance(node, ast.ImportFrom)]
        assert max(levels, default=0) <= depth, path
