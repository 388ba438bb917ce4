"""`backpatch edit`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .. import options
from ..output import console, hints, series_report

if TYPE_CHECKING:
    from ...maintain.editor import FixOutcome


@click.command("edit")
@click.argument("name", metavar="RELEASE")
@options.output_option("Where the checkout goes. By default in the workspace's edit/.")
@options.common
def command(name: str, output: Path | None, as_json: bool) -> int:
    """Open a release as a git checkout, with one commit per fix.

    Edit it as you would any branch, then run `backpatch save`. A fix that has no patch for the
    release yet is merged in. At the first conflict the checkout stops as `git cherry-pick` does,
    and the exit status is 1. The checkout's path goes to standard output.

    \b
    Example:
      cd "$(backpatch edit vllm==0.28.0)"
    """
    from ...maintain.checkout import read_state
    from ...maintain.editing import edit_release

    checkout, outcomes = edit_release(
        options.own_workspace(), name, options.current_stock_files(), output
    )
    project = read_state(checkout).project
    if as_json:
        fixes = series_report.outcomes_as_json(outcomes)
        folder = str(checkout.absolute())
        console.print_json({"project": project, "fixes": fixes, "checkout": folder})
    else:
        series_report.print_outcomes(project, outcomes, err=True)
        console.say(hints.short_path(checkout))
    if status := advise(project, checkout, outcomes):
        return status
    console.note(f"Edit or commit there, then run {hints.command_hint('save')}.")
    return 0


def advise(project: str, folder: Path, outcomes: Sequence[FixOutcome]) -> int:
    """Say what to do about the fixes that are not in the checkout. Returns the exit status."""
    from ...maintain.checkout import read_state
    from ...maintain.editor import SeriesChange
    from ...planning.states import FixState

    state = read_state(folder)
    release = f"{project}=={state.release}"
    for outcome in outcomes:
        if outcome.result == SeriesChange.SKIPPED:
            drop = hints.command_hint("drop", outcome.fix, release, "--upstream")
            console.note(
                f"{outcome.fix} was skipped. If the release has it in its own way: {drop}."
            )
        elif outcome.result == FixState.UPSTREAM:
            port = hints.command_hint("port", outcome.fix, release)
            console.note(f"The release has {outcome.fix} already. {port} records that.")
    if state.conflict:
        place = "here" if folder.resolve() == Path.cwd() else f"in {hints.short_path(folder)}"
        console.note(
            f"Resolve {state.conflict} {place} (`git status` lists the "
            f"files), or leave it out with `git cherry-pick --skip`. Then run "
            f"{hints.command_hint('save')}."
        )
    return int(any(outcome.needs_person for outcome in outcomes))
