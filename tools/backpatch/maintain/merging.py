"""Merging a fix, as it is on one release, into another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from ..diff import Patch
from ..merge import MergeResult, Placement, merge
from ..planning.file_kinds import is_optional
from ..planning.redefinitions import lost_change
from ..tree import Tree, net_changes
from .stack import FixStack, StackedFix


@dataclass(frozen=True)
class Merge:
    """A fix as it is on `base_version`, and what merging it into another release gave."""

    base_version: Version
    base: StackedFix
    result: MergeResult
    layer: StackedFix
    is_upstream: bool = False  # the release has the change, perhaps without its tests


def merge_onto(stack: FixStack, patch: Patch, base: StackedFix, base_version: Version) -> Merge:
    """Merge `base`, the effect of `patch` elsewhere, into the top of `stack`."""
    _, unpublished = stack.fit(patch.relocated(stack.source.own_path))
    skipped = {path for file in (*unpublished, *base.carried) for path in file.paths()}
    changes = {path: file for path, file in base.changes.items() if path not in skipped}
    optional = {path for path in changes if is_optional(stack.source.series, path)}
    if optional == changes.keys():
        optional = set()
    result = merge(base.before, changes, stack.tree)
    if stuck := {each.base_path for each in result.conflicts} & optional:
        skipped |= stuck
        changes = {path: file for path, file in changes.items() if path not in stuck}
        result = merge(base.before, changes, stack.tree)
    checked = (_unless_redefined(each, base, stack.tree) for each in result.placements)
    result = replace(result, placements=tuple(checked))
    carried = tuple(file for file in patch.files() if skipped.intersection(file.paths()))
    layer = StackedFix(base.message, stack.tree, net_changes(stack.tree, result.changes), carried)
    code = [each.status for each in result.placements if each.base_path not in optional]
    return Merge(base_version, base, result, layer, set(code) == {"upstream"})


def _unless_redefined(placed: Placement, base: StackedFix, target: Tree) -> Placement:
    """The target may have the change, and then define the function again without it."""
    if placed.status != "upstream":
        return placed
    before, after = base.before.read(placed.base_path), base.changes.get(placed.base_path)
    problem = lost_change(placed.path, before, after, target.read(placed.path))
    return replace(placed, status="conflict", detail=problem) if problem else placed


def layer_remarks(layer: StackedFix, needs: Sequence[str]) -> list[str]:
    remarks = [f"needs {', '.join(needs)}"] if needs else []
    paths = dict.fromkeys(file.path for file in layer.carried)
    if absent := [path for path in paths if layer.before.read(path) is None]:
        remarks.append(f"kept unchecked, as the release does not publish it: {', '.join(absent)}")
    if unfit := [path for path in paths if path not in absent]:
        remarks.append(
            f"left out, as the fix works without it and it conflicts: {', '.join(unfit)}"
        )
    return remarks
