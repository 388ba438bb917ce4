"""A commit's tests with all that they need, cut out of its tree to run on any build."""

from __future__ import annotations

import configparser
import posixpath
import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

from .._util.toml import tomllib
from ..merge import merge
from ..tree import File, Overlay, Tree
from .changed_tests import ChangedTests, changed_tests
from .commits import UpstreamCommit
from .layout import PackageLayout, is_test_module, text_of
from .suite_requirements import imported_modules

_LOADED_FIRST = ("conftest.py", "__init__.py")
_IMPORT = re.compile(rb"(?m)^(?:import|from) .*")
_MOST_DATA_BYTES = 5 << 20
# Coverage, strictness and search paths suit upstream's own runs, with its tools of that day.
_DROPPED_SETTINGS = ("addopts", "filterwarnings", "minversion", "required_plugins", "testpaths")


@dataclass(frozen=True)
class Suite:
    """Paths are those in a folder that also holds the installed release."""

    commit: UpstreamCommit
    files: Mapping[str, File]
    tree: Tree  # that they were cut from
    layout: PackageLayout
    functions: Mapping[str, Collection[str]]  # what changed, by module. Empty: all of it
    added: Collection[tuple[str, str]]
    on_release_tests: bool = False

    @property
    def changed(self) -> list[str]:
        """The changed tests, as the runner selects them."""
        return [
            selector
            for module, names in self.functions.items()
            for selector in [f"{module}::*::{name}" for name in sorted(names)] or [module]
        ]

    def loaded_sources(self) -> list[bytes]:
        """The changed modules, their conftest.py files, and the helpers that those import."""
        folders = {folder for module in self.functions for folder in PurePosixPath(module).parents}
        starts = ((folder / name).as_posix() for folder in folders for name in _LOADED_FIRST)
        loaded = {path for path in (*self.functions, *starts) if path in self.files}
        while True:
            imports = b" ".join(b" ".join(_IMPORT.findall(self.files[p].data)) for p in loaded)
            words = set(re.findall(r"\w+", imports.decode(errors="replace")))
            more = {p for p in self.files if p.endswith(".py") and PurePosixPath(p).stem in words}
            if more <= loaded:
                return [self.files[path].data for path in sorted(loaded)]
            loaded |= more

    def is_added(self, test: str) -> bool:
        plain = test.partition("[")[0]
        return (plain.partition("::")[0], plain.rpartition("::")[2]) in self.added


def read_suite(
    commits: Sequence[UpstreamCommit], paths: Sequence[str], layout: PackageLayout
) -> Suite | None:
    """The tests that these commits change in `paths`, as the last one has them."""
    last = commits[-1]
    functions: dict[str, set[str]] = {}
    added = set()
    for commit in commits:
        own = [path for path in paths if path in commit.changed_paths]
        found = changed_tests(commit.before, commit.after, own, layout)
        for module, names in found.functions.items():
            if last.after.read(module):
                functions.setdefault(module, set()).update(names)
        added |= found.added
    return _cut_out(last, last.after, ChangedTests(functions, added), paths, layout)


def moved_to_release(
    suite: Suite,
    commits: Sequence[UpstreamCommit],
    paths: Sequence[str],
    release: UpstreamCommit,
) -> Suite | None:
    """The same changes, merged into the release's own tests, which need nothing newer than it."""
    tree: Tree = release.after
    changed: list[str] = []
    for commit in commits:
        # The code goes along only so that the names which the tests use are known.
        own = (path for path in commit.changed_paths if path in paths or path.endswith(".py"))
        result = merge(
            commit.before, {path: commit.after.read(path) for path in own}, tree, cautious=False
        )
        stuck = {conflict.path for conflict in result.conflicts}
        clean = {path: file for path, file in result.changes.items() if path not in stuck}
        tree, changed = Overlay(tree, clean), [*changed, *clean]
    layout = suite.layout.of(tree.paths())
    changed = [path for path in changed if layout.is_test(path, tree.read(path))]
    found = changed_tests(release.after, tree, changed, layout)
    moved = _cut_out(release, tree, found, changed, layout)
    return moved and replace(moved, commit=suite.commit, on_release_tests=True)


def _cut_out(
    commit: UpstreamCommit,
    tree: Tree,
    tests: ChangedTests,
    changed: Collection[str],
    layout: PackageLayout,
) -> Suite | None:
    """All of the modules' test folders but the test modules that they do not import."""
    if not (modules := tests.functions):
        return None
    folders = tuple(filter(None, map(layout.test_folder, modules)))
    above = {folder for module in modules for folder in PurePosixPath(module).parents}
    conftests = {(folder / "conftest.py").as_posix() for folder in above}
    paths = {*modules, *conftests, *(path for path in layout.paths if path.startswith(folders))}
    every = {p: file for p in sorted(paths) if p.startswith(layout.root) and (file := tree.read(p))}
    every.update(_linked_files(commit, folders))
    code = (path for path in every if path.endswith(".py"))
    kept = {path: every[path] for path in code if path in modules or not is_test_module(path)}
    while more := {p: every[p] for p in _named_by(kept, every) if p.endswith(".py")}:
        kept.update(more)
    for path, file in _support_files(tree, kept, layout):
        (kept if path.endswith(".py") else every)[path] = file
    data = {path: file for path, file in every.items() if not path.endswith(".py")}
    if sum(len(file.data) for file in data.values()) > _MOST_DATA_BYTES:
        data = {path: data[path] for path in (*_named_by(kept, data), *changed) if path in data}
    files = {layout.runtime_path(path): file for path, file in {**kept, **data}.items()}
    files["pytest.ini"] = _pytest_ini(tree, layout.root)
    functions = {layout.runtime_path(module): names for module, names in modules.items()}
    added = {(layout.runtime_path(module), name) for module, name in tests.added}
    return Suite(commit, files, tree, layout, functions, added)


def _support_files(
    tree: Tree, tests: Mapping[str, File], layout: PackageLayout
) -> list[tuple[str, File]]:
    """The project's own packages that the tests import and no wheel holds, such as a server."""
    names = imported_modules(file.data for file in tests.values())
    starts = tuple(f"{layout.root}{name}{end}" for name in names for end in ("/", ".py"))
    paths = (path for path in sorted(layout.paths) if path.startswith(starts))
    # Nothing from the folder of the package itself, which would hide the build under test.
    apart = (
        path
        for path in paths
        if not (layout.installed_path(path) or layout.test_folder(path))
        and not path.startswith(layout.home if layout.home != layout.root and layout.home else "/")
    )
    return [(path, file) for path in apart if (file := tree.read(path))]


def _named_by(kept: Mapping[str, File], files: Mapping[str, File]) -> list[str]:
    """Those of `files` that are not kept yet, and whose name the kept ones hold."""
    words = {word for file in kept.values() for word in re.findall(rb"[\w-]+", file.data)}
    stems = ((path, path.rpartition("/")[2].partition(".")[0]) for path in files)
    return [path for path, stem in stems if path not in kept and stem.encode() in words]


def _linked_files(commit: UpstreamCommit, folders: Sequence[str]) -> Iterator[tuple[str, File]]:
    """A symbolic link's files, under the link's own path."""
    listing = commit.repository.run("ls-tree", "-rz", commit.id, *folders) if folders else ""
    for blob, link in re.findall(r"120000 blob (\w+)\t([^\0]+)", listing):
        pointed = commit.repository.read(blob).decode(errors="replace")
        target = posixpath.normpath(posixpath.join(posixpath.dirname(link), pointed))
        for path in commit.paths:
            if f"{path}/".startswith(f"{target}/") and (file := commit.after.read(path)):
                yield link + path[len(target) :], file


def _pytest_ini(tree: Tree, root: str) -> File:
    settings = _pytest_settings(tree, root)
    kept = {key: value for key, value in settings.items() if key not in _DROPPED_SETTINGS}
    options = settings.get("addopts", "")
    words = shlex.join(options) if isinstance(options, list) else options
    kept["addopts"] = " ".join(re.findall(r"(?<!\S)(?:-p\s*|--import-mode[= ])\S+", words))
    lines = ["[pytest]"]
    for key, value in kept.items():
        parts = map(str, value) if isinstance(value, list) else str(value).strip().split("\n")
        lines.append(f"{key} = " + "\n    ".join(parts))
    return File("\n".join([*map(str.rstrip, lines), ""]).encode())


def _pytest_settings(tree: Tree, root: str) -> dict[str, Any]:
    for name in ("pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg"):
        text = text_of(tree, root + name)
        with suppress(KeyError, configparser.Error, tomllib.TOMLDecodeError):
            if name == "pyproject.toml":
                table = tomllib.loads(text)["tool"]["pytest"]
                return dict(table.get("ini_options", table))
            parser = configparser.RawConfigParser(strict=False)
            parser.read_string(text)
            return dict(parser["tool:pytest" if name == "setup.cfg" else "pytest"])
    return {}
