"""`backpatch init`."""

from __future__ import annotations

from pathlib import Path

import click

from ...errors import BackpatchError
from .. import maintaining, options
from ..output import console, hints, series_report


@click.command("init")
@click.argument("name", metavar="PROJECT")
@click.option("--builtin", is_flag=True, help="Start from a copy of the built-in series.")
@options.workspace_option
@options.offline_option
@options.json_option
def command(name: str, builtin: bool, as_json: bool) -> int:
    """Start a series of your own, in this folder or the one that -C names.

    PROJECT is any project on the index. With a specifier, its releases are locked too.

    \b
    Examples:
      backpatch init 'requests>=2.31'
      backpatch init 'vllm>=0.27' --builtin
    """
    from packaging.utils import canonicalize_name

    from ...maintain.init import builtin_project, start_project
    from ...releases.selection import parse_specifier

    try:
        wanted = parse_specifier(name)
    except BackpatchError:
        raise click.UsageError(
            f"'{name}' is not a project's name on the index. For a folder, use -C DIR."
        ) from None
    project, root = canonicalize_name(wanted.name), options.chosen_folder() or Path.cwd()
    has_builtin_fixes = (ours := builtin_project(project)) is not None and ours.series.fixes
    draft = start_project(root, project, wanted.specifier, with_fixes=builtin)
    editor = maintaining.open_editor(draft)
    if wanted.specifier and not draft.lock:
        editor.lock(wanted.specifier)
    releases = list(map(str, draft.lock))
    series_report.finish(editor, [], dry_run=False, as_json=as_json, releases=releases)
    if not as_json:
        fixes = ", ".join(fix.id for fix in draft.series.fixes)
        console.say(f"Started {hints.short_path(draft.project.series_file)}")
        console.say(
            f"  fixes: {fixes or 'none yet'}\n  releases: {', '.join(releases) or 'none yet'}"
        )
    if has_builtin_fixes and not builtin:
        console.note(f"backpatch has fixes of its own for {project}. `init --builtin` keeps them.")
    base = () if releases else ("--release", f"{project}==VERSION")
    console.note(f"Next, import a patch: {hints.command_hint('add', 'PATCH', *base)}.")
    return 0
