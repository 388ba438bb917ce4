"""`backpatch lock`."""

from __future__ import annotations

import click

from .. import maintaining, options
from ..output import console, hints, series_report


@click.command("lock")
@click.argument("names", metavar="RELEASE...", nargs=-1, required=True)
@options.probe_python_option
@options.no_probes_option
@options.dry_run_option
@options.workspace_option
@options.offline_option
@options.json_option
def command(
    names: tuple[str, ...], python: str | None, no_probes: bool, dry_run: bool, as_json: bool
) -> int:
    """Add releases, and show what they mean for each fix.

    Every file of each matching release is recorded by name and SHA-256. A fix is recorded as
    upstream from the release that has its patch's result, or on which its probe passes.

    \b
    Examples:
      backpatch lock vllm==0.29.0
      backpatch lock '>=2.31,<3'
    """
    from ...maintain.arguments import select
    from ...maintain.draft import SeriesDraft
    from ...maintain.locking import lock_releases
    from ...maintain.stock_probes import probe_check
    from ...planning.states import FixState

    selection = select(options.own_workspace(), names)
    editor = maintaining.open_editor(SeriesDraft(selection.project))
    probe = None if no_probes else probe_check(editor, python)
    versions, outcomes = lock_releases(editor, selection.specifiers, probe)
    new = list(map(str, versions))
    series_report.finish(editor, outcomes, dry_run=dry_run, as_json=as_json, locked=new)
    if dry_run:
        return 0
    if not as_json:
        console.say(f"Locked {editor.name} {', '.join(new)}" if new else "No release is new.")
    stuck = dict.fromkeys(o.release for o in outcomes if FixState(o.result).is_finding)
    if stuck:
        releases = [f"{editor.name}=={version}" for version in stuck]
        port = hints.command_hint("port", *(releases if len(stuck) < 4 else [editor.name]))
        console.note(f"Next, carry the fixes over: {port}.")
    elif not outcomes:
        console.note(f"Next, import a patch: {hints.command_hint('add', 'PATCH')}.")
    return 0
