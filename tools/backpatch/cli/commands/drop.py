"""`backpatch drop`."""

from __future__ import annotations

import click

from ...errors import BackpatchError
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
    from ...maintain import drop
    from ...maintain.arguments import select
    from ...maintain.draft import SeriesDraft
    from ...maintain.editor import FixOutcome

    selection = select(options.own_workspace(), names, with_fixes=True)
    draft, fix_ids = SeriesDraft(selection.project), list(dict.fromkeys(selection.fix_ids))
    bench = maintaining.open_editor(draft)
    versions = set()
    for specifier in selection.specifiers:
        if not (specifier or fix_ids):
            raise click.UsageError(f"Say which releases of {bench.name}, as in '{bench.name}<2'.")
        if not (matching := set(specifier.filter(draft.lock, prereleases=True))):
            locked = ", ".join(map(str, draft.lock)) or "none"
            raise BackpatchError(f"{bench.name}{specifier} is not locked. These are: {locked}.")
        versions |= matching
    if upstream and not (fix_ids and versions):
        raise click.UsageError("--upstream goes with a fix and a release.")
    outcomes, idle, dropped = [], [], []
    if fix_ids and versions:
        for version in sorted(versions):
            for fix_id in fix_ids:
                drop.mark_not_needed(draft, fix_id, version, upstream=upstream)
                standing = draft.series.fix(fix_id).standing(version)
                outcomes.append(FixOutcome(fix_id, str(version), standing.value))
    elif fix_ids:
        drop.drop_fixes(draft, fix_ids)
        dropped = fix_ids
    else:
        idle = drop.drop_releases(draft, versions)
        dropped = [f"{bench.name} {version}" for version in sorted(versions)]
    changed = series_report.finish(
        bench, outcomes, dry_run=dry_run, as_json=as_json, dropped=dropped
    )
    if not as_json:
        if dropped:
            console.say(f"{'Would drop' if dry_run else 'Dropped'} {', '.join(dropped)}")
        for path in (path for path in changed if not path.exists()):
            console.say(f"  deleted {hints.short_path(path)}")
    for fix_id in idle:
        console.note(
            f"No release uses {fix_id} now. {hints.command_hint('drop', fix_id)} retires it."
        )
    return 0
