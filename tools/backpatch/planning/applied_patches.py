"""Which of a series' patches a tree already holds, judged by its bytes alone."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from packaging.version import Version

from ..diff import undo_patch
from ..errors import Finding
from ..tree import CopyKind, File, Overlay, Tree
from ..workspace import BugStatus, Fix, PatchFile, Project
from .shipped_files import ShippedFiles, stored_patch


@dataclass(frozen=True)
class AppliedPatches:
    found: Mapping[str, tuple[str, ...]]  # fix id -> the files that its patch changed
    rest: Tree  # the tree with those patches taken out again


def find_applied(
    project: Project,
    version: Version,
    tree: Tree,
    form: CopyKind,
    shipping: ShippedFiles | None = None,
) -> AppliedPatches:
    """Take patches out last first, since a later one may rewrite an earlier one's lines."""
    undone: dict[str, File | None] = {}
    rest, found = Overlay(tree, undone), {}
    shipping = shipping or ShippedFiles(project.series, form, tree)
    for fix in reversed(project.series.fixes):
        for variant in _candidates(fix, version, form):
            try:
                patch, _ = shipping.adapt_patch(stored_patch(project, variant), rest)
                changes = undo_patch(patch, rest)
            except Finding:
                continue
            if changes is not None:
                undone.update(changes)
                found[fix.id] = patch.paths()
                break
    return AppliedPatches(found, rest)


def _candidates(fix: Fix, version: Version, form: CopyKind) -> tuple[PatchFile, ...]:
    if fix.standing(version, form) in (BugStatus.UPSTREAM, BugStatus.UNAFFECTED):
        return ()
    own = fix.variant(version, form)
    # With no patch of its own, a release may have been given another release's by hand.
    return (own,) if own else fix.variants
