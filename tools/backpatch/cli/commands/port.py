"""`backpatch port`."""

from __future__ import annotations

import click

from .. import maintaining, options
from ..output import console, hints, series_report


@click.command("port")
@click.argument("names", metavar="[FIX]... [RELEASE]...", nargs=-1)
@options.probe_python_option
@options.no_probes_option
@options.dry_run_option
@options.workspace_option
@options.offline_option
@options.json_option
def command(
    names: tuple[str, ...], python: str | None, no_probes: bool, dry_run: bool, as_json: bool
) -> int:
    """Carry fixes to more releases.

    A patch that applies exactly has its range widened. Any other is merged three-way from the
    nearest release, and written as a new variant for you to review. By default every fix goes to
    every locked release. Exits 1 if a fix needs a person; the rest are still written.

    \b
    Examples:
      backpatch port vllm==0.29.0
      backpatch port dcp-lse '>=0.27'
    """
    from ...maintain.arguments import select
    from ...maintain.draft import SeriesDraft
    from ...maintain.editor import SeriesChange
    from ...maintain.porting import port_fixes
    from ...maintain.stock_probes import probe_check

    selection = select(options.own_workspace(), names, with_fixes=True)
    editor = maintaining.open_editor(SeriesDraft(selection.project))
    versions = editor.select_all(selection.specifiers)
    probe = None if no_probes else probe_check(editor, python)
    outcomes = port_fixes(editor, versions, selection.fix_ids or None, probe)
    changed = series_report.finish(editor, outcomes, dry_run=dry_run, as_json=as_json)
    stuck = [outcome for outcome in outcomes if outcome.needs_person]
    if dry_run:
        return int(bool(stuck))
    if any(outcome.result is SeriesChange.MERGED for outcome in outcomes):
        folder = hints.short_path(editor.draft.project.patches_folder)
        console.note(f"Review the merged patches, in {folder}: a clean merge can still be wrong.")
    if stuck:
        edit = hints.command_hint("edit", f"{editor.name}=={stuck[0].release}")
        console.note(f"Next, resolve the conflicts: {edit}.")
    elif changed:
        probed = any(fix.probe for fix in editor.draft.series.fixes)
        releases = editor.name + (f"=={versions[0]}" if len(versions) == 1 else "")
        console.note(f"Next: {hints.command_hint('test' if probed else 'build', releases)}.")
    else:
        console.note("There was nothing to port.")
    return int(bool(stuck))
