"""Putting a patch into a copy of a release, and finding the patches that it already holds.

Neither depends on a patch's tests, documents or CI settings.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from packaging.version import Version

from ..diff import Conflict, Patch, apply_patch, undo_patch
from ..diff.anchoring import has_unfixed_twin
from ..diff.moves import is_only_moved, only_deletes
from ..diff.old_code import has_old_code
from ..errors import Finding
from ..tree import Changes, CopyKind, File, Overlay, Tree
from ..workspace import BugStatus, Fix, PatchFile, Project, Series
from .file_kinds import is_optional
from .redefinitions import lost_change
from .shipped_files import NotShippedAsSource, ShippedFiles, stored_patch

PatchReader = Callable[[PatchFile], Patch]


@dataclass(frozen=True)
class AppliedPatches:
    found: Mapping[str, tuple[str, ...]]  # fix id -> the files that its patch changed
    unpatched_tree: Tree  # with those patches taken out again


def put_in(
    patch: Patch,
    files: ShippedFiles,
    tree: Tree,
    apply: Callable[[Patch, Tree], Changes] = apply_patch,
) -> tuple[Changes, tuple[str, ...]]:
    """What the patch changes, and the files that it leaves out. Raises a Finding if it cannot."""
    adapted, left_out = _adapted(patch, files, tree)
    needed = essential_part(adapted, files.series).paths()
    while True:
        try:
            changes = apply(adapted, tree)
            break
        except Conflict as conflict:
            if conflict.path in needed or conflict.path not in adapted.paths():
                raise
            adapted, left_out = _without(adapted, conflict.path), (*left_out, conflict.path)
    for path in needed:
        if problem := lost_change(path, tree.read(path), changes.get(path)):
            raise Conflict(patch.name, path, problem)
    return changes, left_out


def take_out(patch: Patch, files: ShippedFiles, tree: Tree, is_own: bool = True) -> Changes | None:
    """The changes that undo the patch, or None unless the tree holds it.

    Nobody has checked another release's patch against this one, so it needs more evidence.
    """
    deletes = any(file.new_path is None for file in patch.files())
    # Asking other platforms' wheels can cost a download, so this copy's own files speak first.
    if not (is_own or deletes) and _undo(patch, files.without_asking(), tree, is_own) is None:
        return None
    return _undo(patch, files, tree, is_own)


def _undo(patch: Patch, files: ShippedFiles, tree: Tree, is_own: bool) -> Changes | None:
    code = _shipped_code(patch, files, tree)
    if code is None:
        return None
    changes = undo_patch(code, tree)
    if changes is None or (
        not is_own and (has_unfixed_twin(code, tree) or is_only_moved(code, tree))
    ):
        return None
    if any(lost_change(path, file, tree.read(path)) for path, file in changes.items()):
        return None
    return {**{path: tree.read(path) for path in code.paths()}, **changes}


def _shipped_code(patch: Patch, files: ShippedFiles, tree: Tree) -> Patch | None:
    """The patch's essential part as this copy ships it, or None if the copy cannot take it."""
    try:
        return essential_part(_adapted(patch, files, tree)[0], files.series)
    except Finding:
        return None


def _adapted(patch: Patch, files: ShippedFiles, tree: Tree) -> tuple[Patch, tuple[str, ...]]:
    """A fix is neither made nor found by its tests and notes alone."""
    adapted, left_out = files.adapt_patch(patch, tree)
    code = [path for path in left_out if not is_optional(files.series, path)]
    if code and all(is_optional(files.series, path) for path in adapted.paths()):
        raise NotShippedAsSource(
            f"{patch.name}: this copy of the release has only its tests or notes, and not "
            f"{', '.join(code)}. If it holds them under other paths, map them in [layout]."
        )
    return adapted, left_out


def essential_part(patch: Patch, series: Series) -> Patch:
    """The patch without its optional files, unless it has no others."""
    code = patch.map_files(
        lambda file: None if all(is_optional(series, path) for path in file.paths()) else file
    )
    return code if code.paths() else patch


def _without(patch: Patch, path: str) -> Patch:
    return patch.map_files(lambda file: None if path in file.paths() else file)


def find_applied(
    project: Project,
    version: Version,
    tree: Tree,
    form: CopyKind,
    shipped_files: ShippedFiles | None = None,
    *,
    read: PatchReader | None = None,
    with_upstream: bool = False,
) -> AppliedPatches:
    """Take patches out last first, since a later one may rewrite an earlier one's lines.

    `with_upstream` also takes out the fixes that the series lists as upstream.
    """
    undone: dict[str, File | None] = {}
    unpatched, found = Overlay(tree, undone), {}
    files = shipped_files or ShippedFiles(project.series, form, tree)
    read = read or partial(stored_patch, project)
    passed_over = [BugStatus.UNAFFECTED] + ([] if with_upstream else [BugStatus.UPSTREAM])
    for fix in reversed(project.series.fixes):
        if fix.bug_status(version, form) in passed_over:
            continue
        if held := held_variant(fix, fix.variant(version, form), files, unpatched, read):
            undone.update(held)
            found[fix.id] = tuple(held)
    return AppliedPatches(found, unpatched)


def held_variant(
    fix: Fix, own: PatchFile | None, files: ShippedFiles, tree: Tree, read: PatchReader
) -> Changes | None:
    """What undoes the fix in `tree`. Upstream may have taken any release's form of it."""
    # An open range does not show that the release ever had the file which the patch deletes.
    is_presumed = (
        own and own.releases.is_open_ended and only_deletes(essential_part(read(own), files.series))
    )
    if own and (changes := take_out(read(own), files, tree, is_own=not is_presumed)):
        return changes
    if own and fits(read(own), files, tree):
        return None  # another release's patch may be only a part of this one
    others = (read(variant) for variant in fix.variants if variant != own)
    return next(filter(None, (take_out(p, files, tree, is_own=False) for p in others)), None)


def fits(patch: Patch, files: ShippedFiles, tree: Tree) -> bool:
    try:
        return bool(put_in(patch, files, tree)[0])
    except Finding:
        return False


def is_missing(patch: Patch, files: ShippedFiles, tree: Tree) -> bool:
    """Whether the tree has the code that the patch replaces, even among other lines."""
    if fits(patch, files, tree):
        return True
    code = _shipped_code(patch, files, tree)
    return code is not None and has_old_code(code, tree)
