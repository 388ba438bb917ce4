"""`backpatch lock`."""

from __future__ import annotations

from typing import Any

import click

from .. import options
from ..output import console, hints, series_report


@click.command("lock")
@click.argument("names", metavar="RELEASE...", nargs=-1, required=True)
@options.probe_python_option
@options.no_probes_option
@options.dry_run_option
@options.common
def command(names: tuple[str, ...], dry_run: bool, as_json: bool, **flags: Any) -> int:
    """Add releases, and show what they mean for each fix.

    Every file of each matching release is recorded by name and SHA-256. A fix is recorded as
    upstream from the release that has its patch's result, or on which its probe passes.

    \b
    Examples:
      backpatch lock vllm==0.29.0
      backpatch lock '>=2.31,<3'
    """
    from ...maintain.lock_and_port import lock_series
    from ...planning.states import FixState

    workspace, stock_files = options.own_workspace(), options.current_stock_files()
    update = lock_series(workspace, names, stock_files, dry_run=dry_run, **flags)
    project, outcomes = update.draft.project.name, update.outcomes
    new = list(map(str, update.versions))
    series_report.print_update(update, dry_run, as_json, {"locked": new})
    if dry_run:
        return 0
    if not as_json:
        console.say(f"Locked {project} {', '.join(new)}" if new else "No release is new.")
    stuck = dict.fromkeys(o.release for o in outcomes if FixState(o.result).is_finding)
    if stuck:
        releases = [f"{project}=={version}" for version in stuck]
        port = hints.command_hint("port", *(releases if len(stuck) < 4 else [project]))
        console.note(f"Next, carry the fixes over: {port}.")
    elif not outcomes:
        console.note(f"Next, import a patch: {hints.command_hint('add', 'PATCH')}.")
    return 0
