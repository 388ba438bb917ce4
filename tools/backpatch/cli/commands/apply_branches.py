"""`backpatch apply CLONE`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from textwrap import indent

from ..._util.redaction import redact
from ...planning.plan import FixState
from ...targets.branches.bases import fetch_command, find_project, select_branch, select_tags
from ...targets.branches.repository import Repository
from ...targets.branches.updating import BranchOutcome, BranchResult, update_branch
from .. import options
from ..output import console, plan_report
from ..output.tables import print_table

_INTENTIONS = {BranchResult.CREATED: "would create", BranchResult.UPDATED: "would update"}


def run(
    clone: Path,
    *,
    releases: Sequence[str],
    onto: str | None,
    fix_ids: Sequence[str],
    project: str | None,
    dry_run: bool,
    as_json: bool,
) -> int:
    workspace = options.current_workspace()
    if project and "==" in project:
        project, releases = project.partition("==")[0], [*releases, project]
    with Repository(clone) as repository:
        found = workspace.project(project) if project else find_project(repository, workspace, onto)
        found.series.choose(fix_ids)  # a mistyped id is one error, not one for each tag
        if onto is None:
            selection = select_tags(repository, found, releases)
        else:
            selection = select_branch(repository, found, onto, releases)
        outcomes = [
            update_branch(repository, found, base, fix_ids or None, dry_run=dry_run)
            for base in selection.bases
        ]
        if as_json:
            report = {"project": found.name, "dry_run": dry_run, "absent_tags": selection.absent}
            console.print_json({**report, "branches": [_as_json(outcome) for outcome in outcomes]})
        else:
            _print(outcomes, dry_run)
        if selection.absent:
            console.note(
                f"The clone lacks {', '.join(selection.absent)}, which the series also covers. "
                f"Run `{fetch_command(repository, found, selection.absent)}` to include those."
            )
    return max(outcome.result.exit_code for outcome in outcomes)


def _print(outcomes: Sequence[BranchOutcome], dry_run: bool) -> None:
    rows = (
        [
            outcome.base.branch,
            str(outcome.base.version),
            (dry_run and _INTENTIONS.get(outcome.result)) or outcome.result.value,
            (outcome.commit or "-")[:12],
            _fixes(outcome),
        ]
        for outcome in outcomes
    )
    print_table(["branch", "release", "result", "commit", "fixes"], rows)
    for outcome in outcomes:
        remarks = [redact(outcome.detail)] if outcome.detail else []
        remarks += [
            f"{step.fix.id}: not added, as {step.detail}."
            for step in outcome.steps
            if step.detail and step.state in (FixState.UPSTREAM, FixState.PARTIAL)
        ]
        if remarks:
            console.say(f"\n{outcome.base.branch}:\n" + indent("\n".join(remarks), "  "))


def _fixes(outcome: BranchOutcome) -> str:
    if outcome.result.exit_code:
        return "-"
    applied = [step.fix.id for step in outcome.steps if step.state is FixState.APPLIES]
    return ", ".join(applied) or "none to add"


def _as_json(outcome: BranchOutcome) -> dict[str, object]:
    return {
        "branch": outcome.base.branch,
        "release": str(outcome.base.version),
        "base": outcome.base.commit,
        "result": outcome.result.value,
        "detail": redact(outcome.detail),
        "previous": outcome.previous,
        "commit": outcome.commit,
        "fixes": [plan_report.step_as_json(step) for step in outcome.steps],
    }
