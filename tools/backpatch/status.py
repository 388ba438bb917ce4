"""Each fix's state on a release, without building anything."""

from __future__ import annotations

from collections.abc import Collection

from .excerpts import open_lightly
from .plan import State, Step, make_plan
from .releases import Release
from .supply import Supply
from .wheel.sbom import require_stock


def release_status(
    release: Release, supply: Supply, fix_ids: Collection[str] | None = None
) -> tuple[Step, ...]:
    if not release.is_covered:
        fixes = release.project.series.choose(fix_ids)
        return tuple(Step(fix, State.UNKNOWN, "the release is not locked") for fix in fixes)
    with open_lightly(release, supply) as (tree, form):
        require_stock(tree)
        return make_plan(release.project, release.version, tree, form, fix_ids).steps
