"""Finding the earlier fixes without which a fix's patch does not apply."""

from __future__ import annotations

from collections.abc import Collection
from functools import cache

from ..diff import Patch
from ..planning.applied_patches import essential_part
from ..planning.planner import builds_on
from ..workspace.project import releases_lacking
from .draft import SeriesDraft
from .stack import FixStack


def note_needs(draft: SeriesDraft, fix_id: str, stack: FixStack) -> list[str]:
    """Record, and return, the fixes of the stack that this one needs and does not list."""
    series, fix = draft.series, draft.series.fix(fix_id)

    @cache
    def patch_of(fix_id: str) -> Patch:
        variant = series.fix(fix_id).variant(stack.version)
        assert variant
        return draft.patch(variant)

    def suffice(others: Collection[str]) -> bool:
        below = (each.id for each in series.choose([*fix.needs, *others]))
        return stack.takes_alone(
            [*(patch_of(i) for i in below if i in stack.layers), patch_of(fix_id)]
        )

    patch = essential_part(patch_of(fix_id), series)
    earlier = {other for path in patch.paths() for other in stack.planner.changed_by.get(path, ())}
    if earlier:
        earlier -= {each.id for each in series.choose(fix.needs)}
    if not earlier or suffice(()):
        return []
    needed = [each.id for each in series.fixes if each.id in earlier]
    if suffice(near := [i for i in needed if builds_on(patch, patch_of(i), patch.paths())]):
        needed = near
    for other in reversed(needed):
        if suffice(rest := [each for each in needed if each != other]):
            needed = rest
    new = [i for i in needed if not releases_lacking(draft.project, fix, series.fix(i))]
    draft.extend_in_fix(fix_id, "needs", new)
    return new
