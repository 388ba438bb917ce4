"""Which of a series' patches a tree already holds, judged by its bytes alone."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from packaging.version import Version

from .diff import undo_patch
from .errors import Finding
from .shipping import Shipping, stored_patch
from .tree import File, Overlay, Tree
from .workspace import Fix, Form, Project, Standing, Variant


@dataclass(frozen=True)
class Peeled:
    found: Mapping[str, tuple[str, ...]]  # fix id -> the files that its patch changed
    rest: Tree  # the tree with those patches taken out again


def peel(
    project: Project, version: Version, tree: Tree, form: Form, shipping: Shipping | None = None
) -> Peeled:
    """Take patches out last first, since a later one may rewrite an earlier one's lines."""
    undone: dict[str, File | None] = {}
    rest, found = Overlay(tree, undone), {}
    shipping = shipping or Shipping(project.series, form, tree)
    for fix in reversed(project.series.fixes):
        for variant in _candidates(fix, version, form):
            try:
                patch, _ = shipping.fit(stored_patch(project, variant), rest)
                changes = undo_patch(patch, rest)
            except Finding:
                continue
            if changes is not None:
                undone.update(changes)
                found[fix.id] = patch.paths()
                break
    return Peeled(found, rest)


def _candidates(fix: Fix, version: Version, form: Form) -> tuple[Variant, ...]:
    if fix.standing(version, form) in (Standing.UPSTREAM, Standing.UNAFFECTED):
        return ()
    own = fix.variant(version, form)
    # With no patch of its own, a release may have been given another release's by hand.
    return (own,) if own else fix.variants
