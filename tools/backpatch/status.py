"""Each fix's state on a release, without building anything."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from .distributions.provenance import require_stock
from .planning.plan import FixState, Step, make_plan
from .releases.file_cache import open_smallest
from .releases.selection import Release
from .releases.stock_files import StockFiles


def release_status(
    release: Release, supply: StockFiles, fix_ids: Collection[str] | None = None
) -> tuple[Step, ...]:
    if not release.is_covered:
        fixes = release.project.series.choose(fix_ids)
        return tuple(Step(fix, FixState.UNKNOWN, "the release is not locked") for fix in fixes)
    with open_smallest(release, supply) as (tree, form):
        require_stock(tree)
        steps = make_plan(release.project, release.version, tree, form, fix_ids).steps
    has_sdist = not (release.file or all(file.is_wheel for file in release.locked_files))
    if supply.platform or not (has_sdist and any(step.unreachable for step in steps)):
        return steps
    # Whether a series holds must not depend on which of a release's files is the smallest.
    with open_smallest(release, supply, from_source=True) as (tree, form):
        source = make_plan(release.project, release.version, tree, form, fix_ids).steps
    return tuple(
        replace(new, detail=new.detail or "only with --from-source") if old.unreachable else new
        for old, new in zip(steps, source)
    )
