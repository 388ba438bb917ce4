"""Which of a patch's files a published copy of a release holds, and where."""

from __future__ import annotations

import re
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import PurePosixPath

from packaging.utils import canonicalize_name

from ..diff import Commit, FilePatch, Message, Patch, parse_patch, strip_paths
from ..diff.moves import moved_to
from ..diff.parser import read_patch_bytes
from ..distributions.provenance import SBOM_PATH
from ..distributions.record import parse_record
from ..errors import Finding
from ..tree import CopyKind, Tree
from ..workspace import PatchFile, Project, Series
from . import file_kinds
from .file_kinds import BUILD_FILES, is_dist_info, is_in_package, is_side_file, matches
from .requirement_edits import is_listing
from .requires_dist import RequiresDist

FROM_SOURCE = "Build from the sdist with `backpatch build --from-source`."


class NotShippedAsSource(Finding):
    """A patch changes something that this copy of the release does not run from source."""


class ForOtherCopies(NotShippedAsSource):
    """A patch changes only other platforms' code, or tests and documents that this copy lacks."""


def stored_patch(project: Project, variant: PatchFile) -> Patch:
    path = project.patches_folder / variant.file
    return parse_stored(read_patch_bytes(path), str(path))


@lru_cache(maxsize=1024)  # many releases share a patch
def parse_stored(data: bytes, name: str) -> Patch:
    return strip_paths(parse_patch(data, name))


class ShippedFiles:
    """Adapts patches, which use source paths, to one copy of a release.

    `in_other_wheel` says whether another platform's wheel has a file that this one lacks.
    """

    def __init__(
        self,
        series: Series,
        form: CopyKind,
        stock: Tree,
        in_other_wheel: Callable[[str], bool] = lambda path: False,
    ) -> None:
        self.series = series
        self._form = form
        self._stock = stock
        self._in_other_wheel = in_other_wheel
        self._moves: dict[FilePatch, str | None] = {}

    def without_asking(self) -> ShippedFiles:
        """The same, but it takes any missing file of the package for another platform's."""
        trusting = copy(self)
        trusting._in_other_wheel = lambda path: True
        return trusting

    def adapt_patch(self, patch: Patch, tree: Tree) -> tuple[Patch, tuple[str, ...]]:
        """`patch` under the paths of `tree`, and the files that it leaves out."""
        if self._form is not CopyKind.WHEEL and any(map(is_dist_info, patch.paths())):
            raise NotShippedAsSource(
                f"{patch.name} changes a wheel's metadata, which the {self._form.value} does not "
                "hold. Patch the wheel, or change the file that the metadata is built from."
            )
        if self._form is CopyKind.TAG:
            return patch.relocated(self._moved), ()
        metadata, listings = None, list[str]()
        if self._form is CopyKind.WHEEL:
            patch, metadata, listings = self.split_requirements(patch, tree)
            self._refuse_compiled(patch, tree)
        created = {file.path for file in patch.files() if file.old_path is None}
        absent = [p for p in patch.paths() if not self._is_shipped(p, tree, p in created)]
        foreign = [p for p in patch.paths() if p not in created and self._is_foreign(p, tree)]
        if self._form is CopyKind.WHEEL:
            self._refuse_needed(patch, [path for path in absent if not is_side_file(path)])
        left_out = tuple(dict.fromkeys((*listings, *absent, *foreign)))
        moved = patch.relocated(lambda path: None if path in left_out else self._moved(path))
        moved = moved.map_files(lambda file: self._with_own_version(file, tree))
        if metadata:
            moved = replace(
                moved, commits=(*moved.commits, Commit(Message("METADATA"), (metadata,)))
            )
        if foreign and all(map(is_side_file, moved.paths())):
            raise ForOtherCopies(f"only other platforms' wheels have {', '.join(foreign)}")
        if not moved.paths() and all(file_kinds.is_optional(self.series, p) for p in left_out):
            self._refuse_needed(patch, absent)
            raise ForOtherCopies(f"the {self._form.value} does not hold {', '.join(left_out)}")
        if not moved.paths():
            raise NotShippedAsSource(
                f"{patch.name} changes nothing that the {self._form.value} holds: "
                f"{', '.join(left_out)}. If it holds them under other paths, map them in the "
                "series' [layout]."
            )
        return moved, left_out

    def split_requirements(
        self, patch: Patch, tree: Tree
    ) -> tuple[Patch, FilePatch | None, list[str]]:
        """The patch without its changes to requirements, those as a change to a wheel's METADATA,
        and the requirements files that this wheel was not built from."""
        files = [f for f in patch.files() if self._may_list_requirements(f.path)]
        path = f"{self._dist_info}/METADATA" if files else ""
        found = tree.read(path) if files else None
        if found is None:
            return patch, None, []
        requirements = RequiresDist(path, found.data, patch.name)
        taken = {file: requirements.take(file) for file in files}
        for file, answer in taken.items():
            if answer is None and is_listing(file.path):
                raise NotShippedAsSource(
                    f"{patch.name} changes {file.path}, and it is not plain what that does to the "
                    f"wheel's requirements. Patch {path} instead. Or: {FROM_SOURCE}"
                )
        # A list inside the package is also a file of the wheel.
        settled = {f: a for f, a in taken.items() if a is not None and not self._holds(f, tree)}
        rest = patch.map_files(lambda file: None if file in settled else file)
        unused = [file.path for file, answer in settled.items() if not answer]
        return rest, requirements.as_patch(), unused

    def is_compiled(self, path: str, tree: Tree) -> bool:
        """Whether a wheel runs this source file only in built form."""
        if matches(path, self.series.compiled):
            return True
        moved = PurePosixPath(self._moved(path))
        # Python imports an extension module in preference to the source beside it.
        if str(moved.with_suffix("")) in self._extension_modules and moved.suffix != ".pyi":
            return True
        if is_side_file(path) or tree.read(str(moved)) is not None:
            return False
        if moved.name in BUILD_FILES:
            return True
        if file_kinds.is_generator_input(self.series, path, (*self._paths, *self._outside)):
            return moved.parts[0] not in self._top_folders and not file_kinds.is_script(path)
        # A new header inside the package may be for code that is compiled on first use.
        return file_kinds.is_native_source(path) and not any(
            other.startswith(f"{moved.parent}/") and other.endswith(moved.suffix)
            for other in self._paths
        )

    def _refuse_compiled(self, patch: Patch, tree: Tree) -> None:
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

    def _refuse_needed(self, patch: Patch, absent: list[str]) -> None:
        """Leaving a file out is harmless only if the wheel neither has it nor would import it."""
        for path in absent:
            by_name = (p for p in self._paths if file_kinds.is_copy_of(p, path))
            if shipped := next(by_name, None) or self._held_as(patch, path):
                raise NotShippedAsSource(
                    f"{patch.name} changes {path}, which the wheel seems to hold as {shipped}. Map "
                    f"its folder in the series' [layout]. Or: {FROM_SOURCE}"
                )
            if outside := next((p for p in self._outside if file_kinds.is_copy_of(p, path)), None):
                raise NotShippedAsSource(
                    f"{patch.name} changes {path}, which seems to be installed outside this "
                    f"folder, as {outside}. Install a wheel from `backpatch build`."
                )
            if self.adds_import(patch, path):
                raise NotShippedAsSource(
                    f"{patch.name} imports {path}, which is outside the wheel's packages. "
                    f"{FROM_SOURCE}"
                )

    def _held_as(self, patch: Patch, path: str) -> str | None:
        """The file of this copy that has the code which the patch changes in a missing one."""
        file = next(file for file in patch.files() if path in file.paths())
        if file not in self._moves and not file_kinds.is_script(path):
            self._moves[file] = moved_to(patch.relocated(self._moved), file, self._stock)
        return self._moves.get(file)

    def adds_import(self, patch: Patch, path: str) -> bool:
        """Whether the patch makes the package import the top-level name that has this module."""
        if not path.endswith(".py"):
            return False
        name = re.escape(self._moved(path).partition("/")[0].removesuffix(".py"))
        statement = re.compile(rf"\s*(from|import) {name}\b".encode())
        files = (f for f in patch.files() if is_in_package(self.series, f.path))
        lines = (line for file in files for hunk in file.hunks for line in hunk.lines)
        return any(tag == "+" and statement.match(text) for tag, text in lines)

    def _may_list_requirements(self, path: str) -> bool:
        if is_in_package(self.series, path):
            # Deeper lists are templates and examples.
            return is_listing(path) and self._moved(path).split("/")[1].startswith("requirements")
        return is_dist_info(path) or is_listing(path) or path in BUILD_FILES

    def _holds(self, file: FilePatch, tree: Tree) -> bool:
        is_there = file.old_path is None or tree.read(self._moved(file.path)) is not None
        return is_there and is_in_package(self.series, file.path)

    def _moved(self, path: str) -> str:
        if is_dist_info(path) and self._dist_info:
            return f"{self._dist_info}/{path.partition('/')[2]}"
        moved = self.series.path_in(self._form, path)
        if file_kinds.is_wheel_data(moved) and self._dist_info:  # both are named for the version
            return f"{self._dist_info.removesuffix('dist-info')}data/{moved.partition('/')[2]}"
        return moved

    def _with_own_version(self, file: FilePatch, tree: Tree) -> FilePatch:
        """A hunk of METADATA may have the version as context, and a patched wheel has another."""
        found = tree.read(file.path) if file.path.endswith(".dist-info/METADATA") else None
        if found is None:
            return file
        own = next(line for line in found.data.splitlines(True) if line.startswith(b"Version:"))
        hunks = []
        for hunk in file.hunks:
            lines = [
                (tag, own if text.startswith(b"Version:") else text) for tag, text in hunk.lines
            ]
            hunks.append(replace(hunk, lines=tuple(lines)))
        return replace(file, hunks=tuple(hunks))

    def _is_shipped(self, path: str, tree: Tree, created: bool) -> bool:
        moved = self._moved(path)
        if tree.read(moved) is not None:
            return True
        if file_kinds.may_be_left_out(path):
            is_lost = file_kinds.is_lost_module(self.series, path, self._paths)
            return is_lost or (created and self._is_in_package(moved))
        if self._form is CopyKind.SDIST:
            return created or not file_kinds.sdist_leaves_out(self.series, path, self._paths)
        # A missing file inside the package stays in, so that it shows as a conflict.
        return self._is_in_package(moved)

    def _is_foreign(self, path: str, tree: Tree) -> bool:
        if self._form is not CopyKind.WHEEL or file_kinds.may_be_left_out(path):
            return False
        moved = self._moved(path)
        is_missing = tree.read(moved) is None and self._stock.read(moved) is None
        return is_missing and self._is_in_package(moved) and self._in_other_wheel(moved)

    def _is_in_package(self, path: str) -> bool:
        top, slash, _ = path.partition("/")
        if top.removesuffix(".py") == self.series.package.partition("/")[0]:
            return True
        if not slash or top in file_kinds.SIDE_FOLDERS or self._form is CopyKind.SDIST:
            return False
        return top in self._top_folders

    @cached_property
    def _precompiled(self) -> list[str]:
        return [path for path in self._paths if matches(path, self.series.precompiled)]

    @cached_property
    def _outside(self) -> list[str]:
        """The scripts and data files that were installed from a stock wheel."""
        if not self._dist_info:
            return []
        names = ("RECORD", "entry_points.txt", SBOM_PATH)
        record, points, sbom = (self._stock.read(f"{self._dist_info}/{name}") for name in names)
        launchers = (
            re.findall(r"(\S+?)\s*=", points.data.decode(errors="replace")) if points else []
        )
        listed = parse_record(record.data) if record and not sbom else {}
        return [p for p in listed if p.startswith("../") and p.split("/")[-1] not in launchers]

    @cached_property
    def _extension_modules(self) -> set[str]:
        natives = (PurePosixPath(path) for path in self._paths if path.endswith((".so", ".pyd")))
        return {str(path.with_name(path.name.partition(".")[0] or path.name)) for path in natives}

    @cached_property
    def _paths(self) -> list[str]:
        return list(self._stock.paths())

    @cached_property
    def _top_folders(self) -> set[str]:
        return file_kinds.top_folders(self._paths)

    @cached_property
    def _dist_info(self) -> str:
        """An installed copy may lie beside other projects' metadata."""
        folders = filter(is_dist_info, sorted(self._top_folders))
        own = (f for f in folders if canonicalize_name(f.partition("-")[0]) == self.series.project)
        return next(own, "")
