"""Which of a patch's files a published copy of a release holds, and where."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import PurePosixPath

from ..diff import Patch, read_patch, strip_paths
from ..errors import Finding
from ..tree import CopyKind, Tree
from ..workspace import PatchFile, Project, Series

_SIDE_FOLDERS = {"test", "tests", "testing", "doc", "docs", "examples", "benchmarks", "changelog"}
_PROSE_SUFFIXES = {".md", ".rst"}
_NATIVE_SUFFIXES = {
    *(".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".inc", ".inl", ".m", ".mm", ".s"),
    *(".cu", ".cuh", ".hip", ".metal", ".pyx", ".pxd", ".pxi", ".rs", ".go", ".f", ".f90"),
    ".cmake",
}
_BUILD_FILES = {
    *("setup.py", "setup.cfg", "pyproject.toml", "CMakeLists.txt", "meson.build"),
    *("Cargo.toml", "Cargo.lock"),
}


_BINARY = re.compile(r"\.(so(\.\d+)*|pyd|dll|dylib)$")


class NotShippedAsSource(Finding):
    """A patch changes something that this copy of the release does not run from source."""


def stored_patch(project: Project, variant: PatchFile) -> Patch:
    return strip_paths(read_patch(project.patches_folder / variant.file))


def matches(path: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(path, pattern) for pattern in patterns)


def is_side_file(path: str) -> bool:
    """Whether `path` is a test or documentation, which a release may well leave out."""
    pure = PurePosixPath(path)
    return bool(_SIDE_FOLDERS.intersection(pure.parts[:-1])) or pure.suffix in _PROSE_SUFFIXES


def is_native_source(path: str) -> bool:
    return PurePosixPath(path).suffix.lower() in _NATIVE_SUFFIXES


def is_binary(path: str) -> bool:
    """Whether `path` is an extension module or a shared library."""
    return bool(_BINARY.search(path))


class ShippedFiles:
    """Fits patches, which use source paths, to one copy of a release."""

    def __init__(self, series: Series, form: CopyKind, stock: Tree) -> None:
        self._series = series
        self._form = form
        self._stock = stock

    def adapt_patch(self, patch: Patch, tree: Tree) -> tuple[Patch, tuple[str, ...]]:
        """`patch` under the paths of `tree`, and the files that it leaves out."""
        if self._form is CopyKind.TAG:
            return patch, ()
        if self._form is CopyKind.WHEEL:
            self._refuse_compiled(patch, tree)
        created = {f.path for commit in patch.commits for f in commit.files if f.old_path is None}
        left_out = [p for p in patch.paths() if not self._is_shipped(p, tree, p in created)]
        if len(left_out) == len(patch.paths()):
            raise NotShippedAsSource(
                f"{patch.name} changes nothing that the {self._form.value} holds: "
                f"{', '.join(left_out)}. If it holds them under other paths, map them in the "
                "series' [layout]."
            )
        moved = patch.relocated(lambda path: None if path in left_out else self._moved(path))
        return moved, tuple(left_out)

    def _moved(self, path: str) -> str:
        return self._series.path_in(self._form, path)

    def _is_shipped(self, path: str, tree: Tree, created: bool) -> bool:
        moved = self._moved(path)
        if tree.read(moved) is not None:
            return True
        if is_side_file(path):
            return created and self._is_in_package(moved)
        # A missing file inside the package stays in, so that it shows as a conflict.
        return self._form is CopyKind.SDIST or self._is_in_package(moved)

    def _is_in_package(self, path: str) -> bool:
        top, slash, _ = path.partition("/")
        if top == self._series.package.partition("/")[0]:
            return True
        if not slash or top in _SIDE_FOLDERS or self._form is CopyKind.SDIST:
            return False
        return any(other.startswith(f"{top}/") for other in self._paths)

    def _refuse_compiled(self, patch: Patch, tree: Tree) -> None:
        if built := self._precompiled:
            raise NotShippedAsSource(
                f"This build holds code compiled ahead of time ({built[0]}), which {patch.name} "
                "cannot reach. Build from the sdist with `backpatch build --from-source`."
            )
        if compiled := [path for path in patch.paths() if self.is_compiled(path, tree)]:
            raise NotShippedAsSource(
                f"{patch.name} changes {', '.join(compiled)}, which the wheel holds only in "
                "compiled or built form. Build from the sdist with `backpatch build --from-source`."
            )

    def is_compiled(self, path: str, tree: Tree) -> bool:
        """Whether a wheel runs this source file only in built form."""
        if matches(path, self._series.compiled):
            return True
        moved = PurePosixPath(self._moved(path))
        # Python imports an extension module in preference to the source beside it.
        if str(moved.with_suffix("")) in self._extension_modules and moved.suffix != ".pyi":
            return True
        if is_side_file(path) or tree.read(str(moved)) is not None:
            return False
        if moved.name in _BUILD_FILES:
            return True
        # A new header inside the package may be for code that is compiled on first use.
        return is_native_source(path) and not any(
            other.startswith(f"{moved.parent}/") and other.endswith(moved.suffix)
            for other in self._paths
        )

    @cached_property
    def _paths(self) -> list[str]:
        return list(self._stock.paths())

    @cached_property
    def _precompiled(self) -> list[str]:
        return [path for path in self._paths if matches(path, self._series.precompiled)]

    @cached_property
    def _extension_modules(self) -> set[str]:
        natives = (PurePosixPath(path) for path in self._paths if path.endswith((".so", ".pyd")))
        return {str(path.with_name(path.name.partition(".")[0] or path.name)) for path in natives}
