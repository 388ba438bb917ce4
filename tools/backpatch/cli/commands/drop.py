"""`backpatch drop`."""

from __future__ import annotations

import click

from .. import maintaining, options
from ..output import console, hints, series_report


@click.command("drop")
@click.argument("names", metavar="[FIX]... [RELEASE]...", nargs=-1, required=True)
@click.option("--upstream", is_flag=True, help="With both: the release has the fix in its own way.")
@options.dry_run_option
@options.workspace_option
@options.offline_option
@options.json_option
def command(names: tuple[str, ...], upstream: bool, dry_run: bool, as_json: bool) -> int:
    """Retire a fix or a release.

    A fix goes with its patches and its probe, and a release with the patches that served only it.
    Name both to record that the release does not need the fix.

    \b
    Examples:
      backpatch drop dcp-filter
      backpatch drop 'vllm<0.26'
      backpatch drop dcp-filter vllm==0.28.0 --upstream
    """
    from ...maintain.arguments import select
    from ...maintain.draft import SeriesDraft
    from ...maintain.drop import drop

    selection = select(options.own_workspace(), names, with_fixes=True)
    editor = maintaining.open_editor(SeriesDraft(selection.project))
    result = drop(editor.draft, selection.fix_ids, selection.specifiers, upstream=upstream)
    outcomes, dropped = result.outcomes, result.dropped
    changed = series_report.finish(
        editor, outcomes, dry_run=dry_run, as_json=as_json, dropped=dropped
    )
    if not as_json:
        if dropped:
            console.say(f"{'Would drop' if dry_run else 'Dropped'} {', '.join(dropped)}")
        for path in (path for path in changed if not path.exists()):
            console.say(f"  deleted {hints.short_path(path)}")
    for fix_id in result.idle:
        console.note(
            f"No release uses {fix_id} now. {hints.command_hint('drop', fix_id)} retires it."
        )
    return 0
