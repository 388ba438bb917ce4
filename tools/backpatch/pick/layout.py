"""What each file of a commit is to the release: code, a test, packaging, or nothing."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from .._util.text import decode_text
from ..planning.file_kinds import is_native_source, is_side_file
from ..tree import File, Tree
from .commits import UpstreamCommit

_TEST_MODULE = re.compile(r"((unit)?test_.*|.*_tests?|tests)\.py")
_TESTING = re.compile(rb"(?s)\bimport [^\n]*test.*def test|\bdef test_[^\n]*\(\):")
PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_PROSE = (".md", ".rst")


def is_test_module(path: str) -> bool:
    return bool(_TEST_MODULE.fullmatch(path.rpartition("/")[2]))


def text_of(tree: Tree, path: str) -> str:
    """Empty if there is no such file."""
    file = tree.read(path)
    return decode_text(file.data, "replace") if file else ""


class PackageLayout:
    """Where a source tree keeps the project, in folders that end in a slash or are empty."""

    def __init__(self, paths: Iterable[str], package: str, shipped: Collection[str] = ()) -> None:
        """`shipped` are the names at the top of the release's wheel, if it has one."""
        self.paths = set(paths)
        self._package = package
        self._shipped = shipped
        inside = re.compile(rf"(|.*?/){re.escape(package)}(/.*)?\.py")
        homes = {found[1] for found in map(inside.fullmatch, self.paths) if found}
        real = sorted(home for home in homes if not is_side_file(f"{home}x"))
        # The folder that is on the import path, such as src/.
        self.home = min(real, key=lambda home: home.count("/"), default=None)

    def of(self, paths: Iterable[str]) -> PackageLayout:
        """The layout of another tree of the same project."""
        return PackageLayout(paths, self._package, self._shipped)

    @cached_property
    def root(self) -> str:
        """The project's folder, which is not the top where a repository holds several."""
        parts = (self.home or "").split("/")[:-1]
        folders = ("".join(f"{p}/" for p in parts[:count]) for count in range(len(parts), 0, -1))
        return next((f for f in folders if any(f + n in self.paths for n in PROJECT_FILES)), "")

    def installed_path(self, path: str) -> str | None:
        """The file's path in a wheel, if it lies in one of the project's packages."""
        home = self.home
        if home is None:  # the package has another name here
            home = "src/" if path.startswith("src/") else ""
        top = path.removeprefix(home).partition("/")[0]
        if is_side_file(f"{top}/x"):
            return None
        if self._shipped and self.home is not None:
            is_own = top in self._shipped
        else:
            is_main = top.removesuffix(".py") == self._package.partition("/")[0]
            is_own = is_main or f"{home}{top}/__init__.py" in self.paths
        return path.removeprefix(home) if path.startswith(home) and is_own else None

    def test_folder(self, path: str) -> str | None:
        """The outermost folder of tests that holds `path`."""
        return next((folder for folder in self._test_folders if path.startswith(folder)), None)

    def is_test(self, path: str, file: File | None) -> bool:
        if self.test_folder(path) or path.rpartition("/")[2] == "conftest.py":
            return True
        # Beside the code, a name is not enough: a package may offer its users a test_client.py.
        is_plain = self.installed_path(path) is None or (file and _TESTING.search(file.data))
        return is_test_module(path) and bool(is_plain)

    def runtime_path(self, path: str) -> str:
        """Where a test's file goes, in a folder that holds the installed release."""
        return self.installed_path(path) or path.removeprefix(self.root)

    @cached_property
    def _test_folders(self) -> list[str]:
        folders = set()
        for path in filter(is_test_module, self.paths):
            if self.installed_path(path) is not None:
                found = re.match(r"(.*?/(?:tests?|_tests)/)", path)
            else:
                found = re.match(rf"({re.escape(self.root)}(?:.*?/)??(?:\w*test\w*|t)/)", path)
            if found:
                folders.add(found[1])
        return sorted(folders, key=len)


@dataclass(frozen=True)
class CommitFiles:
    """A commit's changed files, sorted by what they are."""

    layout: PackageLayout
    code: Mapping[str, str]  # the commit's path -> the release's
    tests: tuple[str, ...]
    others: tuple[str, ...]


def sort_files(commit: UpstreamCommit, release: PackageLayout) -> CommitFiles:
    layout = release.of([*commit.paths, *commit.changed_paths])
    code, tests, others = {}, [], []
    for path in commit.changed_paths:
        own = release_path(path, layout, release)
        if layout.is_test(path, commit.after.read(path) or commit.before.read(path)):
            tests.append(path)
        elif own and PurePosixPath(path).suffix not in _PROSE:
            code[path] = own
        else:
            others.append(path)
    return CommitFiles(layout, code, tuple(tests), tuple(others))


def release_path(path: str, commit: PackageLayout, release: PackageLayout) -> str | None:
    """Where the release would keep a file of code. None for any other file."""
    installed = commit.installed_path(path)
    if installed is not None:
        return (release.home or "") + installed
    if path.startswith(commit.root) and is_native_source(path) and not is_side_file(path):
        return path.removeprefix(commit.root)
    return None


class CodeAt:
    """A commit's code, under the release's paths."""

    def __init__(self, tree: Tree, files: CommitFiles, release: PackageLayout) -> None:
        self._tree = tree
        paths = sorted(files.layout.paths)
        self.origins = {own: p for p in paths if (own := release_path(p, files.layout, release))}
        self.origins.update({own: path for path, own in files.code.items()})

    def read(self, path: str) -> File | None:
        return self._tree.read(self.origins[path]) if path in self.origins else None

    def paths(self) -> Iterable[str]:
        return self.origins.keys()
