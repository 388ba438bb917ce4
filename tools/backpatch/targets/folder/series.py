"""Bring a copy of a release up to date with its project's series."""

from __future__ import annotations

from collections.abc import Collection

from ..._util.digests import file_digest
from ...distributions.provenance import read_provenance
from ...errors import Finding
from ...planning.file_kinds import is_dist_info
from ...planning.plan import FixState, Plan, Step, make_plan
from ...workspace import BugStatus
from .discovery import Copy
from .outcome import FolderChange, FolderOutcome
from .records import distribution_files
from .session import Session
from .state import FolderLayer, same_bytes


def apply_series(
    session: Session, copy: Copy, fix_ids: Collection[str] | None, skipped: Collection[str] = ()
) -> list[FolderOutcome]:
    """Replace the project's layer with what the series says now. `fix_ids` None means all."""
    project, version = copy.project, copy.version
    release = f"{project.name} {version}"
    earlier = [layer for layer in session.layers if layer.project == project.name]
    had = {fix_id for layer in earlier for fix_id in layer.fixes}
    in_place = {path: change.after for layer in earlier for path, change in layer.files.items()}
    if fix_ids is not None:  # choosing one fix never takes another away
        fix_ids = [fix.id for fix in project.series.fixes if fix.id in {*fix_ids, *had}]
    wanted = {fix.id for fix in project.series.choose(fix_ids) if fix.wants_patch(version)}
    if skipped and fix_ids != []:
        fix_ids = project.series.select(version, fix_ids or (), skipped)
    if not project.covers(version):
        bug_statuses = {fix.bug_status(version) for fix in project.series.choose(fix_ids)}
        if version.is_prerelease or BugStatus.AFFECTED in bug_statuses:
            raise project.not_covered(f"{version}, which is in {copy.root}")
    origin = read_provenance(session.disk, copy.dist_info) if copy.dist_info else None
    built_in = origin.fixes if origin else {}
    is_current = origin and origin.revision == project.series.revision
    compiled = origin.compiled if origin and is_current else ()
    with session.without(earlier):
        stock = distribution_files(session.tree, copy.dist_info, project.series.package, in_place)
        plan = make_plan(project, version, stock, copy.form, fix_ids, compiled)
        _refuse_foreign_bundle(session, plan)
        fixes = tuple(step.fix.id for step in plan.applied)
        layer = FolderLayer(release, "", project.name, str(version), project.series.revision, fixes)
        if not any(step.state.is_finding for step in plan.steps):
            session.push(layer, plan.changes)

    def outcome(step: Step) -> FolderOutcome:
        state: FolderChange | FixState = step.state
        detail, stuck = step.detail, step.state.is_finding
        if step.state is FixState.APPLIES:
            paths = step.changes.keys() & plan.changes.keys()
            same = all(
                same_bytes(in_place.get(p, "?"), file_digest(plan.changes[p])) for p in paths
            )
            state = FolderChange.ALREADY if step.fix.id in had and same else FolderChange.APPLIED
            if any(map(is_dist_info, paths)):
                detail = "its requirements are not installed for you: run `pip check`"
        elif step.fix.id in built_in and stuck:
            detail += (
                "\nA wheel from `backpatch build` brought this fix. Build and install a new one."
            )
        elif step.fix.id in built_in and step.variant:
            state, detail = FolderChange.ALREADY, "built into the installed wheel"
        return FolderOutcome(step.fix.id, state, detail, release, stuck, step.left_out)

    def unplanned(fix_id: str) -> FolderOutcome:
        state = FolderChange.REMOVED if fix_id in had else FolderChange.SKIPPED
        if fix_id in wanted:
            detail = "as asked" if fix_id in skipped else "it needs a skipped fix"
        else:
            detail = "the series no longer has it"
        return FolderOutcome(fix_id, state, detail, release)

    others = sorted((had | wanted) - {step.fix.id for step in plan.steps})
    return [*map(outcome, plan.steps), *map(unplanned, others)]


def _refuse_foreign_bundle(session: Session, plan: Plan) -> None:
    for path in plan.bundle:
        if path in plan.changes and session.tree.read(path) is not None:
            raise Finding(
                f"{session.root / path} is in the way, and `backpatch apply` did not put it there. "
                "If a patched wheel did, install the stock release first, or build a new wheel."
            )
