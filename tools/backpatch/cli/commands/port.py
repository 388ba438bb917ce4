"""`backpatch port`."""

from __future__ import annotations

from typing import Any

import click

from .. import options
from ..output import console, hints, series_report


@click.command("port")
@click.argument("names", metavar="[FIX]... [RELEASE]...", nargs=-1)
@options.probe_python_option
@options.no_probes_option
@options.dry_run_option
@options.common
def command(names: tuple[str, ...], dry_run: bool, as_json: bool, **flags: Any) -> int:
    """Carry fixes to more releases.

    A patch that applies exactly has its range widened. Any other is merged three-way from the
    nearest release, and written as a new variant for you to review. By default every fix goes to
    every locked release. Exits 1 if a fix needs a person; the rest are still written.

    \b
    Examples:
      backpatch port vllm==0.29.0
      backpatch port dcp-lse '>=0.27'
    """
    from ...maintain.editor import SeriesChange
    from ...maintain.lock_and_port import port_series

    workspace, stock_files = options.own_workspace(), options.current_stock_files()
    update = port_series(workspace, names, stock_files, dry_run=dry_run, **flags)
    series_report.print_update(update, dry_run, as_json, {})
    project, outcomes, versions = update.draft.project, update.outcomes, update.versions
    stuck = [outcome for outcome in outcomes if outcome.needs_person]
    if dry_run:
        return int(bool(stuck))
    if any(outcome.result is SeriesChange.MERGED for outcome in outcomes):
        folder = hints.short_path(project.patches_folder)
        console.note(f"Review the merged patches, in {folder}: a clean merge can still be wrong.")
    if stuck:
        edit = hints.command_hint("edit", f"{project.name}=={stuck[0].release}")
        console.note(f"Next, resolve the conflicts: {edit}.")
    elif update.changed:
        releases = project.name + (f"=={versions[0]}" if len(versions) == 1 else "")
        console.note(hints.next_step(project.series.fixes, releases))
    else:
        console.note("There was nothing to port.")
    return int(bool(stuck))
