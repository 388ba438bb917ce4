"""`backpatch edit`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..errors import BackpatchError
from . import common, maintaining

if TYPE_CHECKING:
    from ..maintain.workbench import Outcome


@click.command("edit")
@click.argument("name", metavar="RELEASE")
@common.output_option("Where the checkout goes. By default in the workspace's edit/.")
@common.workspace_option
@common.offline_option
@common.json_option
def command(name: str, output: Path | None, as_json: bool) -> int:
    """Open a release as a git checkout, with one commit per fix.

    Edit it as you would any branch, then run `backpatch save`. A fix that has no patch for the
    release yet is merged in. At the first conflict the checkout stops as `git cherry-pick` does,
    and the exit status is 1. The checkout's path goes to standard output.

    \b
    Example:
      cd "$(backpatch edit vllm==0.28.0)"
    """
    from ..maintain.arguments import select
    from ..maintain.draft import Draft
    from ..maintain.editing import open_checkout

    selection = select(maintaining.own_workspace(), [name])
    bench = maintaining.open_bench(Draft(selection.project))
    version, *more = bench.select(selection.specifiers[0])
    if more:
        raise BackpatchError(f"'{name}' is several releases. Name one: {bench.name}=={more[-1]}.")
    bench.source(version)
    bench.draft.commit()  # a new release, and what it showed of the layout
    bench.restart()
    folder, outcomes = open_checkout(bench, version, output)
    if as_json:
        report = {"project": bench.name, "fixes": maintaining.outcomes_as_json(outcomes)}
        common.print_json({**report, "checkout": str(folder.absolute())})
    else:
        maintaining.print_outcomes(bench.name, outcomes, err=True)
        click.echo(maintaining.shown(folder))
    if status := advise(bench.name, folder, outcomes):
        return status
    common.note(f"Edit or commit there, then run {maintaining.typed('save')}.")
    return 0


def advise(project: str, folder: Path, outcomes: Sequence[Outcome]) -> int:
    """Say what to do about the fixes that are not in the checkout. Returns the exit status."""
    from ..maintain.checkout import read_state

    state = read_state(folder)
    release = f"{project}=={state.release}"
    for outcome in outcomes:
        if outcome.result == "skipped":
            drop = maintaining.typed("drop", outcome.fix, release, "--upstream")
            common.note(f"{outcome.fix} was skipped. If the release has it in its own way: {drop}.")
        elif outcome.result == "upstream":
            port = maintaining.typed("port", outcome.fix, release)
            common.note(f"The release has {outcome.fix} already. {port} records that.")
    if state.conflict:
        place = "here" if folder.resolve() == Path.cwd() else f"in {maintaining.shown(folder)}"
        common.note(
            f"Resolve {state.conflict} {place} (`git status` lists the "
            f"files), or leave it out with `git cherry-pick --skip`. Then run "
            f"{maintaining.typed('save')}."
        )
    return int(any(outcome.needs_person for outcome in outcomes))
