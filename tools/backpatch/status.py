"""Each fix's state on a release, without building anything."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from .planning.plan import FixState, Plan, Step
from .releases.file_cache import open_locked, open_smallest
from .releases.release_plans import plan_release
from .releases.selection import Release
from .releases.stock_files import StockFiles
from .tree import CopyKind

_RELEASES_AT_ONCE = 6  # each mostly waits for the index, but may hold an sdist in memory


def series_status(
    releases: Sequence[Release], stock_files: StockFiles, fix_ids: Collection[str] = ()
) -> dict[Release, tuple[Step, ...]]:
    with ThreadPoolExecutor(_RELEASES_AT_ONCE) as pool:
        rows = pool.map(lambda r: release_status(r, stock_files, r.fix_ids(fix_ids)), releases)
        return dict(zip(releases, rows))


def release_status(
    release: Release, stock_files: StockFiles, fix_ids: Collection[str] | None = None
) -> tuple[Step, ...]:
    if not release.is_covered:
        fixes = release.project.series.choose(fix_ids)
        return tuple(Step(fix, FixState.UNKNOWN, "the release is not locked") for fix in fixes)
    with open_smallest(release, stock_files) as (tree, form):
        steps = plan_release(release, stock_files, tree, form, fix_ids).steps
    is_wheel = form is CopyKind.WHEEL
    others = [file for file in release.locked_files if file.is_wheel is not is_wheel]
    if release.file or stock_files.platform or not (others and any(s.unreachable for s in steps)):
        return steps
    # Whether a series holds must not depend on which of a release's files is the smallest.
    file = min(others, key=lambda file: file.size or 0)
    with open_locked(release, file, stock_files) as (tree, form):
        other = plan_release(release, stock_files, tree, form, fix_ids)
    return tuple(_better(*pair, is_wheel) for pair in zip(steps, other.steps))


def plan_build(release: Release, stock_files: StockFiles, fix_ids: Collection[str] | None) -> Plan:
    """The plan for the file that a build would start from."""
    if release.file:
        opened = open_smallest(release, stock_files)
    else:
        opened = open_locked(release, stock_files.choose(release), stock_files)
    with opened as (tree, form):
        return plan_release(release, stock_files, tree, form, fix_ids)


def _better(first: Step, second: Step, second_is_sdist: bool) -> Step:
    if not (first.unreachable or first.state is FixState.BLOCKED):
        return first
    if second_is_sdist and first.state.is_finding:
        return replace(second, detail=second.detail or "only with --from-source")
    return second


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
