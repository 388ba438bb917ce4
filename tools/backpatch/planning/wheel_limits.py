"""The changes that cannot reach a wheel without a build."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import PurePosixPath

from ..diff import Patch
from ..errors import Finding
from ..tree import CopyKind, Tree
from ..workspace import Series
from .file_kinds import (
    BUILD_FILES,
    is_dist_info,
    is_in_package,
    is_native_source,
    is_side_file,
)

FROM_SOURCE = "Build from the sdist with `backpatch build --from-source`."


class NotShippedAsSource(Finding):
    """A patch changes something that this copy of the release does not run from source."""


def matches(path: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(path, pattern) for pattern in patterns)


class WheelLimits:
    def __init__(self, series: Series, paths: list[str]) -> None:
        self._series = series
        self._paths = paths

    def refuse_compiled(self, patch: Patch, tree: Tree) -> None:
        if built := self._precompiled:
            raise NotShippedAsSource(
                f"This build holds code compiled ahead of time ({built[0]}), which {patch.name} "
                f"cannot reach. {FROM_SOURCE}"
            )
        if compiled := [path for path in patch.paths() if self.is_compiled(path, tree)]:
            raise NotShippedAsSource(
                f"{patch.name} changes {', '.join(compiled)}, which the wheel holds only in "
                f"compiled or built form. {FROM_SOURCE}"
            )

    def refuse_needed(self, patch: Patch, absent: list[str]) -> None:
        """Leaving a file out is harmless only if the wheel neither has it nor would import it."""
        for path in absent:
            if shipped := next((p for p in self._paths if _is_copy_of(p, path)), None):
                raise NotShippedAsSource(
                    f"{patch.name} changes {path}, which the wheel seems to hold as {shipped}. Map "
                    f"its folder in the series' [layout]. Or: {FROM_SOURCE}"
                )
            if path.endswith(".py") and self._adds_import(patch, self._moved(path)):
                raise NotShippedAsSource(
                    f"{patch.name} imports {path}, which is outside the wheel's packages. "
                    f"{FROM_SOURCE}"
                )

    def _adds_import(self, patch: Patch, path: str) -> bool:
        name = re.escape(path.partition("/")[0].removesuffix(".py"))
        statement = re.compile(rf"\s*(from|import) {name}\b".encode())
        files = (f for f in patch.files() if is_in_package(self._series, f.path))
        lines = (line for file in files for hunk in file.hunks for line in hunk.lines)
        return any(tag == "+" and statement.match(text) for tag, text in lines)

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
        if moved.name in BUILD_FILES:
            return True
        # A new header inside the package may be for code that is compiled on first use.
        return is_native_source(path) and not any(
            other.startswith(f"{moved.parent}/") and other.endswith(moved.suffix)
            for other in self._paths
        )

    def _moved(self, path: str) -> str:
        return self._series.path_in(CopyKind.WHEEL, path)

    @cached_property
    def _precompiled(self) -> list[str]:
        return [path for path in self._paths if matches(path, self._series.precompiled)]

    @cached_property
    def _extension_modules(self) -> set[str]:
        natives = (PurePosixPath(path) for path in self._paths if path.endswith((".so", ".pyd")))
        return {str(path.with_name(path.name.partition(".")[0] or path.name)) for path in natives}


def _is_copy_of(member: str, path: str) -> bool:
    """Whether a wheel's member looks like a script, or a folder's file, that its build moved."""
    if member.partition("/")[0].endswith(".data"):
        return PurePosixPath(member).name == PurePosixPath(path).name
    return "/" in path and member.endswith(f"/{path}") and not is_dist_info(member)
