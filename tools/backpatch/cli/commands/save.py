"""`backpatch save`."""

from __future__ import annotations

from pathlib import Path

import click

from ...errors import BackpatchError
from .. import options
from ..output import console, hints, series_report
from .edit import advise


@click.command("save")
@click.argument("folder", metavar="[CHECKOUT]", required=False, type=options.EXISTING_FOLDER)
@click.option(
    "--fix", "into", metavar="ID", help="The fix for uncommitted edits, or a new commit's id."
)
@click.option("--this-release", is_flag=True, help="Leave other releases' patches as they are.")
@options.dry_run_option
@options.common
def command(
    folder: Path | None, into: str | None, this_release: bool, dry_run: bool, as_json: bool
) -> int:
    """Write a checkout's commits back as patches.

    CHECKOUT is a folder that `backpatch edit` made: by default the one that you are in, or the
    only one. A new commit becomes a new fix. `fixup!` commits, uncommitted edits and the package's
    new files go into the fix that they amend. The checkout then moves on to the next conflict.

    \b
    Example:
      backpatch save
    """
    from ...maintain.checkout import read_state
    from ...maintain.editor import SeriesChange
    from ...maintain.saving import save_checkout, unsaved

    folder = folder or _find_checkout()
    saved, laid_out = save_checkout(
        folder,
        options.current_stock_files(),
        workspace=options.chosen_folder(),
        into=into,
        this_release=this_release,
        dry_run=dry_run,
    )
    draft, state, pending = saved.draft, read_state(folder), unsaved(laid_out)
    project, more = state.project, {"pending": series_report.outcomes_as_json(pending)}
    series_report.print_update(saved, dry_run, as_json, more)
    if pending and not as_json:
        console.note("Not saved yet:")
        series_report.print_outcomes(project, pending, err=True)
    if dry_run:
        return 0
    if not saved.changed:
        console.note("Nothing changed.")
    for outcome in saved.outcomes:
        if outcome.result is SeriesChange.ADDED and len(draft.lock) > 1:
            narrow = hints.command_hint("add", "--id", outcome.fix, "--affects", "RANGE")
            console.note(f"{outcome.fix} counts as a bug of every release. {narrow} narrows that.")
    status = advise(project, folder, laid_out)
    ported = (SeriesChange.MERGED, SeriesChange.WIDENED)
    if not state.conflict and any(outcome.result in ported for outcome in pending):
        console.note(f"Review the new commits, then run {hints.command_hint('save')} again.")
    elif saved.changed and not pending:
        console.note(hints.next_step(draft.series.fixes, f"{project}=={state.release}"))
    return status


def _find_checkout() -> Path:
    from ...maintain.checkout import is_checkout
    from ...maintain.editing import EDIT_FOLDER

    here = Path.cwd()
    found = [folder for folder in (here, *here.parents) if is_checkout(folder)][:1]
    if not found:
        folders = sorted(options.own_workspace().root.glob(f"{EDIT_FOLDER}/*"))
        found = list(filter(is_checkout, folders))
    if not found:
        raise BackpatchError("There is no checkout here. Name it, or run `backpatch edit RELEASE`.")
    if len(found) > 1:
        raise BackpatchError(f"Name the checkout: {', '.join(map(hints.short_path, found))}.")
    return found[0]
