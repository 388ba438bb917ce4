"""Finding the earlier fixes without which a fix's patch does not apply."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ..diff import Patch
from ..errors import Finding
from ..planning.applied_patches import essential_part, put_in
from ..planning.planner import builds_on
from ..tree import CopyKind, File, Overlay
from ..workspace import BugStatus, Fix
from .draft import SeriesDraft
from .stack import FixStack


def note_needs(draft: SeriesDraft, fix_id: str, stack: FixStack) -> list[str]:
    """Record, and return, the fixes of the stack that this one needs and does not list."""
    series = draft.series
    patches = _Patches(draft, stack)
    fix = series.fix(fix_id)
    patch = essential_part(patches.of(fix), series)
    earlier = {other for path in patch.paths() for other in stack.planner.changed_by.get(path, ())}
    if not earlier:
        return []
    declared = series.choose(fix.needs)
    earlier -= {each.id for each in declared}
    if not earlier or patches.apply([*declared, fix]):
        return []

    def suffice(others: Collection[str]) -> bool:
        return patches.apply([*series.choose([*fix.needs, *others]), fix])

    needed = [each.id for each in series.fixes if each.id in earlier]
    near = [i for i in needed if builds_on(patch, patches.of(series.fix(i)), patch.paths())]
    if suffice(near):
        needed = near
    for other in reversed(needed):
        if suffice(rest := [each for each in needed if each != other]):
            needed = rest
    new = [other for other in needed if _can_need(draft, fix, series.fix(other))]
    if new:
        draft.text.set(draft.text.fix(fix_id), "needs", [*fix.needs, *new])
    return new


class _Patches:
    def __init__(self, draft: SeriesDraft, stack: FixStack) -> None:
        self._draft, self._stack = draft, stack

    def of(self, fix: Fix) -> Patch:
        variant = fix.variant(self._stack.version)
        assert variant
        return self._draft.patch(variant)

    def apply(self, fixes: Sequence[Fix]) -> bool:
        """Whether the last of `fixes` applies with only the others beneath it."""
        changes: dict[str, File | None] = {}
        tree = Overlay(self._stack.bottom, changes)
        try:
            for fix in fixes:
                if fix is fixes[-1] or fix.id in self._stack.layers:
                    changes.update(put_in(self.of(fix), self._stack.files, tree)[0])
        except Finding:
            return False
        return True


def _can_need(draft: SeriesDraft, fix: Fix, other: Fix) -> bool:
    """A need holds on every release, so `other` must have a patch wherever `fix` has."""
    return all(
        other.variant(version, form) or other.bug_status(version, form) is not BugStatus.AFFECTED
        for version in draft.lock
        for form in CopyKind
        if fix.variant(version, form)
    )
