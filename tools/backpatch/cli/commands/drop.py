"""`backpatch drop`."""

from __future__ import annotations

import click

from .. import options
from ..output import console, hints, series_report


@click.command("drop")
@click.argument("names", metavar="[FIX]... [RELEASE]...", nargs=-1, required=True)
@click.option("--upstream", is_flag=True, help="With both: the release has the fix in its own way.")
@options.dry_run_option
@options.common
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
    from ...maintain.drop import drop_from_series

    workspace = options.own_workspace()
    update = drop_from_series(workspace, names, upstream=upstream, dry_run=dry_run)
    series_report.print_update(update, dry_run, as_json, {"dropped": update.dropped})
    if not as_json:
        if update.dropped:
            console.say(f"{'Would drop' if dry_run else 'Dropped'} {', '.join(update.dropped)}")
        for path in (path for path in update.changed if not path.exists()):
            console.say(f"  deleted {hints.short_path(path)}")
    for fix_id in update.idle:
        console.note(
            f"No release uses {fix_id} now. {hints.command_hint('drop', fix_id)} retires it."
        )
    return 0
