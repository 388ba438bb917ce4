"""What a file of a project is for, as far as its path tells."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from ..tree import CopyKind
from ..workspace import Series

SIDE_FOLDERS = {"test", "tests", "testing", "doc", "docs", "examples", "benchmarks", "changelog"}
BUILD_FILES = {
    "setup.py",
    "setup.cfg",
    "pyproject.toml",
    "hatch_build.py",
    "pdm_build.py",
    "CMakeLists.txt",
    "meson.build",
    "Cargo.toml",
    "Cargo.lock",
}
_PROSE_SUFFIXES = {".md", ".rst"}
_NATIVE_SOURCE = re.compile(
    r"(?i)\.(c|cc|cpp|cxx|h|hh|hpp|inc|inl|m|mm|s|cu|cuh|hip|metal|pyx|pxd|pxi|rs|go|f|f90|cmake)$"
)
_SCHEMA = (".proto", ".thrift", ".fbs")
_FRONT_END = (".js", ".jsx", ".ts", ".tsx", ".vue", ".svelte")
_BUILT_FRONT_END = (".js", ".mjs", ".cjs", ".js.gz", ".html")
# Samples, the project's web site, and a front end's tests and lint settings.
_NOT_BUILT = re.compile(
    r"\.(test|spec|stories|cy)\.|(^|/)(__tests__|cypress|e2e|demos?|samples?|website|docs?[-_]\w+)/"
    r"|(^|/)(eslint|prettier|stylelint|commitlint|jest|vitest|karma|playwright|cypress)\.conf"
)
_BINARY = re.compile(r"\.(so(\.\d+)*|pyd|dll|dylib)$")
_TEST_MODULE = re.compile(r"test_.*\.py|.*_tests?\.py|conftest\.py")
# Release notes, CI settings and tests, at the top of a repository.
_HOUSEKEEPING = re.compile(
    r"(?i:change(s|logs?)|news(fragments)?|history|authors|contributors|readme|release[-_]?notes)"
    r"(\.(txt|d))?|\.(?!cargo$).*|ci|tox\.ini|pytest\.ini|noxfile\.py|mkdocs\.yml|codecov\.yml"
    r"|(azure-pipelines|appveyor)\.yml|test_.*\.py|tests?\.py|conftest\.py|bench(mark)?|example"
    r"|(unit|\w+[-_])tests|tests[-_]\w+|testsuite|e2e"
)


def is_side_file(path: str) -> bool:
    """Whether `path` is a test, documentation or CI, which a release may well leave out."""
    pure = PurePosixPath(path)
    if _HOUSEKEEPING.fullmatch(path.partition("/")[0]) or pure.suffix in _PROSE_SUFFIXES:
        return True
    return bool(SIDE_FOLDERS.intersection(pure.parts[:-1]))


def may_be_left_out(path: str) -> bool:
    """Whether a release may lack the file. Some projects keep each test beside its module."""
    return is_side_file(path) or bool(_TEST_MODULE.fullmatch(path.rpartition("/")[2]))


def is_script(path: str) -> bool:
    """Whether `path` is in one of the usual folders for developers' scripts."""
    return path.startswith(("scripts/", "tools/"))


def is_in_package(series: Series, path: str) -> bool:
    top = series.path_in(CopyKind.WHEEL, path).partition("/")[0]
    return top.removesuffix(".py") == series.package.partition("/")[0]


def is_optional(series: Series, path: str) -> bool:
    """Whether a fix works without its change to this file.

    Inside the package only tests are: django/test/ and botocore/docs/ hold code that users run.
    """
    path = path.removeprefix(f"{series.subdirectory}/")
    if not is_side_file(path):
        return False
    *folders, name = path.split("/")
    if "tests" in folders or _TEST_MODULE.fullmatch(name):
        return True
    if is_in_package(series, path):
        return False
    return is_side_file(f"{folders[0]}/{name}" if folders else name)


def is_lost_module(series: Series, path: str, paths: Iterable[str]) -> bool:
    """Whether a missing file is code that users run, in a folder that the release does ship."""
    if not (path.endswith(".py") and is_side_file(path)) or is_optional(series, path):
        return False
    folder = series.path_in(CopyKind.WHEEL, path).rpartition("/")[0]
    return is_in_package(series, path) and any(f"/{folder}/" in f"/{each}" for each in paths)


def is_native_source(path: str) -> bool:
    return bool(_NATIVE_SOURCE.search(path))


def is_generator_input(series: Series, path: str, paths: Iterable[str]) -> bool:
    """Whether it is a source outside the package, whose product may be among a copy's `paths`."""
    if is_in_package(series, path) or is_side_file(path) or _NOT_BUILT.search(path):
        return False
    if not path.endswith(_FRONT_END):
        return path.endswith(_SCHEMA)
    built = (each for each in paths if each.endswith(_BUILT_FRONT_END))
    return not all(is_optional(series, each) or _NOT_BUILT.search(each) for each in built)


def is_binary(path: str) -> bool:
    """Whether `path` is an extension module or a shared library."""
    return bool(_BINARY.search(path))


def is_dist_info(path: str) -> bool:
    """Whether `path` is in a wheel's metadata, whose folder's name changes with the version."""
    return path.partition("/")[0].endswith(".dist-info")


def is_wheel_data(path: str) -> bool:
    """Whether it is a wheel's script or data file, which is installed outside site-packages."""
    return path.partition("/")[0].endswith(".data")


def matches(path: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(path, pattern) for pattern in patterns)


def excluded(paths: Iterable[str], globs: Iterable[str]) -> tuple[str, ...]:
    """Those of a patch's paths that match, whatever prefix they have."""
    patterns = [each for glob in globs for each in (glob, f"*/{glob}")]
    return tuple(path for path in paths if matches(path, patterns))


def is_copy_of(member: str, path: str) -> bool:
    """Whether a wheel's member looks like a script, or a folder's file, that its build moved."""
    if is_wheel_data(member) or member.startswith("../"):
        return PurePosixPath(member).name == PurePosixPath(path).name
    return "/" in path and member.endswith(f"/{path}") and not is_dist_info(member)


def top_folders(paths: Iterable[str]) -> set[str]:
    return {path.partition("/")[0] for path in paths if "/" in path}


def sdist_leaves_out(series: Series, path: str, paths: Collection[str]) -> bool:
    """Whether a file that an sdist of these `paths` lacks is no part of its build."""
    if is_in_package(series, path) or is_native_source(path) or path in BUILD_FILES:
        return False
    top = path.partition("/")[0]
    if (path.endswith(".py") or is_generator_input(series, path, paths)) and not is_script(path):
        return False
    return top not in top_folders(paths) and series.package.partition("/")[0] not in path.split("/")
