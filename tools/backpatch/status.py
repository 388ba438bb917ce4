"""Each fix's state on a release, without building anything."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from .distributions.provenance import require_stock
from .planning.plan import FixState, Step, make_plan
from .releases.file_cache import open_smallest
from .releases.other_wheels import in_any_wheel
from .releases.selection import Release
from .releases.stock_files import StockFiles
from .tree import CopyKind


def release_status(
    release: Release, supply: StockFiles, fix_ids: Collection[str] | None = None
) -> tuple[Step, ...]:
    if not release.is_covered:
        fixes = release.project.series.choose(fix_ids)
        return tuple(Step(fix, FixState.UNKNOWN, "the release is not locked") for fix in fixes)
    steps, form = _steps_on(release, supply, fix_ids)
    if release.file or supply.platform or not any(step.unreachable for step in steps):
        return steps
    # Whether a series holds must not depend on which of a release's files is the smallest.
    is_wheel = form is CopyKind.WHEEL
    others = [file for file in release.locked_files if file.is_wheel is not is_wheel]
    if not others:
        return steps
    one = replace(release.project, lock={release.version: tuple(others)})
    other_steps, _ = _steps_on(Release(one, release.version), supply, fix_ids)
    return tuple(_better(*pair, is_wheel) for pair in zip(steps, other_steps))


def _steps_on(
    release: Release, supply: StockFiles, fix_ids: Collection[str] | None
) -> tuple[tuple[Step, ...], CopyKind]:
    elsewhere = in_any_wheel(release, supply)
    with open_smallest(release, supply) as (tree, form):
        require_stock(tree)
        copy = release.project, release.version, tree, form
        return make_plan(*copy, fix_ids, in_other_wheel=elsewhere).steps, form


def _better(first: Step, second: Step, second_is_sdist: bool) -> Step:
    if not (first.unreachable or first.state is FixState.BLOCKED):
        return first
    needs_source = second_is_sdist and first.state.is_finding
    return (
        replace(second, detail=second.detail or "only with --from-source")
        if needs_source
        else second
    )


def retirable_fixes(rows: Mapping[Release, Sequence[Step]]) -> list[str]:
    """The fixes that no locked release needs any more."""
    states = {
        (release.project, step.fix.id, release.version): step.state
        for release, steps in rows.items()
        for step in steps
    }
    retirable = []
    for project, fix_id in dict.fromkeys(key[:2] for key in states):
        found = {states.get((project, fix_id, version)) for version in project.lock}
        if FixState.UPSTREAM in found and found <= {FixState.UPSTREAM, FixState.UNAFFECTED}:
            retirable.append(fix_id)
    return retirable
