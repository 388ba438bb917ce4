"""`backpatch add`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .. import options
from ..output import console, hints, series_report

if TYPE_CHECKING:
    from ...maintain.editor import SeriesUpdate
    from ...workspace import Fix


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
@options.advisory_option
@click.option("--affects", metavar="RANGE", help="The releases with the bug. By default all.")
@click.option(
    "--probe",
    metavar="FILE",
    type=options.EXISTING_FILE,
    help="A pytest file that fails without the fix.",
)
@click.option(
    "--fuzz", is_flag=True, help="Place hunks as GNU patch would, and store an exact patch."
)
@click.option("--exclude", metavar="GLOB", multiple=True, help="Leave these files out.")
@click.option(
    "-p", "strip", metavar="N", type=click.IntRange(0), help="Strip N folders, if it is not plain."
)
@click.option("--directory", metavar="DIR", default="", help="Put this folder before each path.")
@options.dry_run_option
@options.common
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
    SOURCE, --id names a fix to give a probe, title, link, advisory or range to.

    \b
    Examples:
      backpatch add ../our-patches/ --release vllm==0.27.1
      backpatch add timeout.patch --probe test_timeout.py
      backpatch add --clone ../vllm v0.27.1..our-branch
    """
    from ...maintain.importing import add_to_series
    from ...maintain.incoming import Choices

    update = add_to_series(
        options.own_workspace(),
        sources,
        options.current_stock_files(),
        Choices(**chosen),
        release=release,
        clone=clone,
        probe=probe,
        dry_run=dry_run,
    )
    series_report.print_update(update, dry_run, as_json, {})
    project = update.draft.project
    fixes = [project.series.fix(i) for i in [o.fix for o in update.outcomes] or [chosen["fix_id"]]]
    if probe and fixes[0].probe and not as_json:
        path = project.matrix_folder / fixes[0].probe.file
        console.say(f"The probe of {fixes[0].id} is {hints.short_path(path)}")
    elif update.changed and not (sources or dry_run or as_json):
        console.say(f"Updated {fixes[0].id}")
    if not update.changed:
        console.note("The series has all of that already.")
    elif not dry_run:
        console.note(_next_step(update, fixes))
    return 0


def _next_step(update: SeriesUpdate, fixes: list[Fix]) -> str:
    from ...maintain.range_edits import in_words

    project = update.draft.project
    lacking = {v for v in project.lock for f in fixes if f.wants_patch(v) and not f.variant(v)}
    if versions := in_words(lacking, project.lock):
        if len(fixes) == 1:
            return f"Next, carry it to {versions}: {hints.command_hint('port', fixes[0].id)}."
        return f"Next, carry them to {versions}: {hints.command_hint('port')}."
    release = f"{project.name}=={update.outcomes[0].release}" if update.outcomes else project.name
    return hints.next_step(fixes[:1], release)
