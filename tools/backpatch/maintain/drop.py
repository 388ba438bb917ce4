"""Taking fixes and releases out of a series."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from ..errors import BackpatchError
from ..planning.states import FixState
from ..workspace import BugStatus, Fix, Workspace
from . import range_edits, upstream_range, variants
from .arguments import select
from .draft import SeriesDraft
from .editor import FixOutcome, SeriesUpdate


def drop_from_series(
    workspace: Workspace, names: Sequence[str], *, upstream: bool = False, dry_run: bool = False
) -> SeriesUpdate:
    """Retire fixes, or releases. Given both, record that those releases do not need those fixes."""
    selection = select(workspace, names, with_fixes=True)
    draft, specifiers = SeriesDraft(selection.project), selection.specifiers
    name, fix_ids = draft.series.project, list(dict.fromkeys(selection.fix_ids))
    if upstream and not (fix_ids and specifiers):
        raise BackpatchError("--upstream goes with a fix and a release.")
    if not specifiers:
        drop_fixes(draft, fix_ids)
        return SeriesUpdate(draft, [], draft.commit(dry_run=dry_run), dropped=fix_ids)
    if not (fix_ids or all(specifiers)):
        raise BackpatchError(f"Say which releases of {name}, as in '{name}<2'.")
    ranges = [each for each in specifiers if fix_ids and each and not range_edits.is_pin(each)]
    versions = sorted({v for each in specifiers for v in _locked(draft, each, each in ranges)})
    if not fix_ids:
        idle, dropped = drop_releases(draft, versions), [f"{name} {v}" for v in versions]
        return SeriesUpdate(draft, [], draft.commit(dry_run=dry_run), dropped=dropped, idle=idle)
    for fix_id in fix_ids:
        for releases in ranges:
            _record_range(draft, fix_id, releases, upstream=upstream)
        for version in reversed(versions):
            mark_not_needed(draft, fix_id, version, upstream=upstream)
    bug_statuses = ((i, v, draft.series.fix(i).bug_status(v)) for v in versions for i in fix_ids)
    outcomes = [FixOutcome(i, str(v), FixState(s.value)) for i, v, s in bug_statuses]
    return SeriesUpdate(draft, outcomes, draft.commit(dry_run=dry_run))


def _locked(draft: SeriesDraft, releases: SpecifierSet, may_be_none: bool) -> list[Version]:
    matching = list(releases.filter(draft.lock, prereleases=True))
    if not (matching or may_be_none):
        locked = ", ".join(map(str, draft.lock)) or "none"
        raise BackpatchError(
            f"{draft.series.project}{releases} is not locked. These are: {locked}."
        )
    return matching


def _record_range(
    draft: SeriesDraft, fix_id: str, releases: SpecifierSet, *, upstream: bool
) -> None:
    """A range speaks for releases that are not locked, too."""
    if upstream:
        upstream_range.declare(draft, fix_id, releases)
    elif affects := range_edits.outside(draft.series.fix(fix_id).affects, releases):
        draft.set_in_fix(fix_id, "affects", affects)


def drop_fixes(draft: SeriesDraft, fix_ids: Collection[str]) -> None:
    """Remove the fixes with their patches, and the probes that no other fix uses."""
    doomed = [draft.series.fix(fix_id) for fix_id in fix_ids]
    staying = [fix for fix in draft.series.fixes if fix not in doomed]
    for fix in staying:
        for needed in (needed for needed in doomed if needed.id in fix.needs):
            _refuse_if_needed(fix, needed, draft.lock, f"`backpatch drop {needed.id} {fix.id}`")
        if set(fix.needs) & set(fix_ids):
            draft.set_in_fix(fix.id, "needs", _needs_left(draft, fix, fix_ids) or None)
    probes_in_use = {probe.file for fix in staying for probe in fix.probes}
    folders_in_use = {"", *(probe.folder for fix in staying for probe in fix.probes)}
    for fix in doomed:
        draft.text.remove(draft.text.fix(fix.id))
        for file in {probe.file for probe in fix.probes} - probes_in_use:
            draft.files[draft.project.matrix_folder / file] = None
        for folder in {probe.folder for probe in fix.probes} - folders_in_use:
            paths = (draft.project.matrix_folder / folder).rglob("*")
            draft.files.update(dict.fromkeys(path for path in paths if path.is_file()))


def drop_releases(draft: SeriesDraft, versions: Collection[Version]) -> list[str]:
    """Unlock the releases, and remove the patches that served only them.

    Returns the fixes that no locked release needs now. They keep their patches, as a fix with none
    could never be ported again.
    """
    before, idle = draft.lock, []
    draft.lock = {version: files for version, files in before.items() if version not in versions}
    for fix in draft.series.fixes:
        if not any(fix.variant(version) for version in draft.lock):
            if any(fix.variant(version) for version in versions):
                idle.append(fix.id)
            continue
        for variant, block in zip(fix.variants, draft.text.tables(fix.id, "patch")):
            served = [version for version in before if version in variant.releases]
            if served and all(version in versions for version in served):
                draft.text.remove(block)
    return idle


def mark_not_needed(draft: SeriesDraft, fix_id: str, version: Version, *, upstream: bool) -> None:
    """Record that a release does not need the fix: it has it, or never had the bug."""
    fix = draft.series.fix(fix_id)
    if upstream:
        upstream_range.start_at(draft, fix_id, version)
    elif fix.bug_status(version) is BugStatus.AFFECTED:
        draft.set_in_fix(fix_id, "affects", range_edits.all_but(fix.affects, version, draft.lock))
    if any(fix.variant(other) for other in draft.lock if other != version):
        variants.narrow(draft, fix_id, version)


def _needs_left(draft: SeriesDraft, fix: Fix, gone: Collection[str]) -> list[str]:
    """The fix's needs, with each one that goes replaced by its own."""
    left: list[str] = []
    for needed in fix.needs:
        left += _needs_left(draft, draft.series.fix(needed), gone) if needed in gone else [needed]
    return list(dict.fromkeys(left))


def _refuse_if_needed(fix: Fix, needed: Fix, versions: Collection[Version], command: str) -> None:
    if both := [v for v in versions if fix.variant(v) and needed.variant(v)]:
        raise BackpatchError(
            f"{fix.id} needs {needed.id} on {range_edits.in_words(both, versions)}. Drop both with "
            f"{command}, or take it out of `needs` first."
        )
