"""`backpatch add`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ...errors import BackpatchError
from .. import maintaining, options
from ..output import console, hints, series_report

if TYPE_CHECKING:
    from ...maintain.editor import FixOutcome, SeriesEditor
    from ...maintain.incoming import Incoming


@click.command("add")
@click.argument("sources", metavar="[SOURCE]...", nargs=-1)
@click.option(
    "-r",
    "--release",
    metavar="RELEASE",
    help="What the patches were written against. By default the newest locked release they fit.",
)
@click.option(
    "--clone",
    metavar="DIR",
    type=options.EXISTING_FOLDER,
    help="Each SOURCE is a commit or a range of this git clone.",
)
@click.option("--id", "fix_id", metavar="ID", help="The fix's id. Several patches become one fix.")
@click.option("--title", metavar="TEXT", help="The fix's title. By default the patch's subject.")
@click.option("--link", "links", metavar="URL", multiple=True, help="A link for the fix.")
@click.option("--affects", metavar="RANGE", help="The releases with the bug. By default all.")
@click.option(
    "--probe",
    metavar="FILE",
    type=options.EXISTING_FILE,
    help="A pytest file that fails without the fix.",
)
@click.option("--exclude", metavar="GLOB", multiple=True, help="Leave these files out.")
@click.option(
    "-p", "strip", metavar="N", type=click.IntRange(0), help="Strip N folders, if it is not plain."
)
@click.option("--directory", metavar="DIR", default="", help="Put this folder before each path.")
@options.dry_run_option
@options.workspace_option
@options.offline_option
@options.json_option
def command(
    sources: tuple[str, ...],
    release: str | None,
    clone: Path | None,
    probe: Path | None,
    dry_run: bool,
    as_json: bool,
    **chosen: Any,
) -> int:
    """Import patches as fixes.

    SOURCE is a patch file, a folder of them, a quilt series or a URL. Each patch becomes a fix,
    named after its file, or if a fix has that name, its patch for one more release. With no
    SOURCE, --id names a fix to give a probe, title, link or range to.

    \b
    Examples:
      backpatch add ../our-patches/ --release vllm==0.27.1
      backpatch add timeout.patch --probe test_timeout.py
      backpatch add --clone ../vllm v0.27.1..our-branch
    """
    from ...maintain.arguments import select
    from ...maintain.draft import SeriesDraft
    from ...maintain.importing import Choices, attach_probe, describe_fix, import_patches

    choices, workspace = Choices(**chosen), options.own_workspace()
    if not sources and not choices.fix_id:
        raise click.UsageError("Name a patch, or with --id, a fix to describe.")
    known = [fix.id for project in workspace.projects.values() for fix in project.series.fixes]
    words = [release, choices.fix_id if choices.fix_id in known else None]
    selection = select(workspace, list(filter(None, words)), with_fixes=True)
    bench = maintaining.open_editor(SeriesDraft(selection.project))
    outcomes: list[FixOutcome] = []
    if sources:
        patches = _read(bench, sources, clone)
        if len(patches) > 1 and not choices.fix_id and (probe or choices.title):
            raise click.UsageError("--probe and --title are for one fix. Add that patch by itself.")
        versions = [v for each in selection.specifiers for v in bench.select(each)]
        if not (versions or bench.draft.lock):
            raise BackpatchError(
                "No release is locked yet. Name the one that the patches were written against: "
                f"--release {bench.name}==VERSION."
            )
        outcomes = import_patches(bench, patches, versions or list(bench.draft.lock), choices)
        if len(versions or bench.draft.lock) > 1:
            base = outcomes[0].release
            console.note(f"The newest release that fits is {base}. --release picks another.")
    fix_id = choices.fix_id or outcomes[0].fix
    if not sources:
        describe_fix(bench.draft, fix_id, choices)
    probe_file = attach_probe(bench.draft, fix_id, probe) if probe else None
    changed = series_report.finish(bench, outcomes, dry_run=dry_run, as_json=as_json)
    if probe_file and not as_json:
        console.say(f"The probe of {fix_id} is {hints.short_path(probe_file)}")
    elif changed and not (sources or as_json or dry_run):
        console.say(f"Updated {fix_id}")
    if not changed:
        console.note("The series has all of that already.")
    elif not dry_run:
        console.note(_next_step(bench, outcomes, fix_id))
    return 0


def _read(bench: SeriesEditor, sources: tuple[str, ...], clone: Path | None) -> list[Incoming]:
    from ...maintain.incoming import read_commits, read_source
    from ...targets.branches.repository import Repository

    if clone is None:
        return [patch for source in sources for patch in read_source(source, bench.supply)]
    repository = click.get_current_context().with_resource(Repository(clone))
    return [patch for source in sources for patch in read_commits(repository, source)]


def _next_step(bench: SeriesEditor, outcomes: list[FixOutcome], fix_id: str) -> str:

    fixes = [bench.draft.series.fix(each) for each in [o.fix for o in outcomes] or [fix_id]]
    lacking = (v for v in bench.draft.lock for f in fixes if f.wants_patch(v) and not f.variant(v))
    if versions := ", ".join(map(str, dict.fromkeys(lacking))):
        port = hints.command_hint("port", *[fix_id] * (len(fixes) == 1))
        return f"Next, carry {'it' if len(fixes) == 1 else 'them'} to {versions}: {port}."
    release = f"{bench.name}=={outcomes[0].release}" if outcomes else bench.name
    return f"Next: {hints.command_hint('test' if fixes[0].probe else 'build', release)}."
