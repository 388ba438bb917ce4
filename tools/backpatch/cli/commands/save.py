"""`backpatch save`."""

from __future__ import annotations

from pathlib import Path

import click

from ...errors import BackpatchError
from .. import maintaining, options
from ..output import console, hints, series_report
from .edit import advise


@click.command("save")
@click.argument(
    "folder",
    metavar="[CHECKOUT]",
    required=False,
    type=options.EXISTING_FOLDER,
)
@click.option("--fix", "into", metavar="ID", help="The fix, old or new, for uncommitted edits.")
@click.option("--this-release", is_flag=True, help="Leave other releases' patches as they are.")
@options.dry_run_option
@options.workspace_option
@options.offline_option
@options.json_option
def command(
    folder: Path | None, into: str | None, this_release: bool, dry_run: bool, as_json: bool
) -> int:
    """Write a checkout's commits back as patches.

    CHECKOUT is a folder that `backpatch edit` made: by default the one that you are in, or the
    only one. A new commit becomes a new fix. `fixup!` commits and uncommitted edits go into the fix
    that they amend. The checkout then moves on to the next conflict, if there is one.

    \b
    Example:
      backpatch save
    """
    from ...maintain.checkout import Checkout, read_state
    from ...maintain.draft import SeriesDraft
    from ...maintain.editing import write_commits
    from ...maintain.history import read_history
    from ...maintain.saving import save_entries
    from ...workspace import load_workspace

    folder = folder or _find_checkout()
    state = read_state(folder)
    workspace = load_workspace(options.chosen_folder() or (folder / state.workspace).resolve())
    bench = maintaining.open_editor(SeriesDraft(workspace.project(state.project)))
    with Checkout(folder) as checkout:
        entries = read_history(checkout, state, into)
        saved = save_entries(bench, state, entries, spread=not this_release)
        changed = bench.draft.commit(dry_run=dry_run)
        report = series_report.report(bench, saved, changed, dry_run)
        if untracked := checkout.untracked():
            console.note(f"Not saved until you `git add` them: {', '.join(untracked)}")
        laid = []
        if not dry_run:
            bench.restart()
            laid = write_commits(bench, checkout, state)
    pending = [outcome for outcome in laid if outcome.result != "applies"]
    if as_json:
        console.print_json({**report, "pending": series_report.outcomes_as_json(pending)})
    else:
        series_report.print_outcomes(bench.name, saved)
        if pending:
            console.note("Not saved yet:")
            series_report.print_outcomes(bench.name, pending, err=True)
    if dry_run:
        series_report.note_dry_run(changed)
        return 0
    if not changed:
        console.note("Nothing changed.")
    status = advise(bench.name, folder, laid)
    if not state.conflict and any(o.result in ("merged", "widened") for o in pending):
        console.note(f"Review the new commits, then run {hints.command_hint('save')} again.")
    elif changed and not pending:
        probed = any(fix.probe for fix in bench.draft.series.fixes)
        release = f"{bench.name}=={state.release}"
        console.note(f"Next: {hints.command_hint('test' if probed else 'build', release)}.")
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
