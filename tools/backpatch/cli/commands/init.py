"""`backpatch init`."""

from __future__ import annotations

from pathlib import Path

import click

from ...errors import BackpatchError
from .. import options
from ..output import console, hints, series_report


@click.command("init")
@click.argument("name", metavar="PROJECT")
@click.option("--builtin", is_flag=True, help="Start from a copy of the built-in series.")
@options.common
def command(name: str, builtin: bool, as_json: bool) -> int:
    """Start a series of your own, in this folder or the one that -C names.

    PROJECT is any project on the index. With a specifier, its releases are locked too.

    \b
    Examples:
      backpatch init 'requests>=2.31'
      backpatch init 'vllm>=0.27' --builtin
    """
    from ...maintain.init import builtin_project, init_series
    from ...releases.selection import parse_specifier

    try:
        wanted = parse_specifier(name)
    except BackpatchError:
        raise click.UsageError(
            f"'{name}' is not a project's name on the index. For a folder, use -C DIR."
        ) from None
    root, stock_files = options.chosen_folder() or Path.cwd(), options.current_stock_files()
    update = init_series(root, wanted, stock_files, builtin=builtin)
    draft, project = update.draft, update.draft.project.name
    releases = list(map(str, update.versions))
    series_report.print_update(update, False, as_json, {"releases": releases})
    if not as_json:
        fixes = ", ".join(fix.id for fix in draft.series.fixes)
        console.say(f"Started {hints.short_path(draft.project.series_file)}")
        console.say(
            f"  fixes: {fixes or 'none yet'}\n  releases: {', '.join(releases) or 'none yet'}"
        )
    if not builtin and (ours := builtin_project(project)) and ours.series.fixes:
        console.note(f"backpatch has fixes of its own for {project}. `init --builtin` keeps them.")
    base = () if releases else ("--release", f"{project}==VERSION")
    console.note(f"Next, import a patch: {hints.command_hint('add', 'PATCH', *base)}.")
    return 0
