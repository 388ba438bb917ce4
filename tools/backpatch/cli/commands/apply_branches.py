"""`backpatch apply CLONE`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from textwrap import indent

from ..._util.redaction import redact
from ...planning.plan import FixState
from ...targets.branches.updating import BranchOutcome, BranchResult, apply_series_to_clone
from .. import options
from ..output import console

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
    skipped: Sequence[str] = (),
) -> int:
    report = apply_series_to_clone(
        options.current_workspace(),
        clone,
        project=project,
        releases=releases,
        onto=onto,
        fix_ids=fix_ids,
        skipped=skipped,
        dry_run=dry_run,
    )
    if as_json:
        about = {"project": report.project, "dry_run": dry_run, "absent_tags": report.absent_tags}
        console.print_json({**about, "branches": list(map(_as_json, report.branches))})
    else:
        _print(report.branches, dry_run)
    if report.absent_tags:
        console.note(
            f"The clone lacks {', '.join(report.absent_tags)}, which the series also covers. "
            f"Run `{report.fetch_command}` to include those."
        )
    return max(outcome.result.exit_code for outcome in report.branches)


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
    console.print_table(["branch", "release", "result", "commit", "fixes"], rows)
    for outcome in outcomes:
        remarks = [redact(outcome.detail)] if outcome.detail else []
        remarks += [
            f"{step.fix.id}: not added, as {step.detail}."
            for step in outcome.steps
            if step.detail and step.state in (FixState.UPSTREAM, FixState.PARTIAL)
        ]
        remarks += [
            f"{step.fix.id}: left out, as the fix works without it: {', '.join(step.left_out)}"
            for step in outcome.steps
            if step.left_out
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
        "fixes": [step.to_json() for step in outcome.steps],
    }
