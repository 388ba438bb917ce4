"""`backpatch edit`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...errors import BackpatchError
from .. import maintaining, options
from ..output import console, hints, series_report

if TYPE_CHECKING:
    from ...maintain.editor import FixOutcome


@click.command("edit")
@click.argument("name", metavar="RELEASE")
@options.output_option("Where the checkout goes. By default in the workspace's edit/.")
@options.workspace_option
@options.offline_option
@options.json_option
def command(name: str, output: Path | None, as_json: bool) -> int:
    """Open a release as a git checkout, with one commit per fix.

    Edit it as you would any branch, then run `backpatch save`. A fix that has no patch for the
    release yet is merged in. At the first conflict the checkout stops as `git cherry-pick` does,
    and the exit status is 1. The checkout's path goes to standard output.

    \b
    Example:
      cd "$(backpatch edit vllm==0.28.0)"
    """
    from ...maintain.arguments import select
    from ...maintain.draft import SeriesDraft
    from ...maintain.editing import open_checkout

    selection = select(options.own_workspace(), [name])
    bench = maintaining.open_editor(SeriesDraft(selection.project))
    version, *more = bench.select(selection.specifiers[0])
    if more:
        raise BackpatchError(f"'{name}' is several releases. Name one: {bench.name}=={more[-1]}.")
    bench.source(version)
    bench.draft.commit()  # a new release, and what it showed of the layout
    bench.restart()
    folder, outcomes = open_checkout(bench, version, output)
    if as_json:
        report = {"project": bench.name, "fixes": series_report.outcomes_as_json(outcomes)}
        console.print_json({**report, "checkout": str(folder.absolute())})
    else:
        series_report.print_outcomes(bench.name, outcomes, err=True)
        console.say(hints.short_path(folder))
    if status := advise(bench.name, folder, outcomes):
        return status
    console.note(f"Edit or commit there, then run {hints.command_hint('save')}.")
    return 0


def advise(project: str, folder: Path, outcomes: Sequence[FixOutcome]) -> int:
    """Say what to do about the fixes that are not in the checkout. Returns the exit status."""
    from ...maintain.checkout import read_state

    state = read_state(folder)
    release = f"{project}=={state.release}"
    for outcome in outcomes:
        if outcome.result == "skipped":
            drop = hints.command_hint("drop", outcome.fix, release, "--upstream")
            console.note(
                f"{outcome.fix} was skipped. If the release has it in its own way: {drop}."
            )
        elif outcome.result == "upstream":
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
