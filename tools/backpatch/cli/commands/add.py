"""`backpatch add`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .. import options
from ..output import console, hints, series_report

if TYPE_CHECKING:
    from ...maintain.adding import Added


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
    from ...maintain.adding import add_fixes
    from ...maintain.incoming import Choices

    added = add_fixes(
        options.own_workspace(),
        sources,
        options.current_stock_files(),
        Choices(**chosen),
        release=release,
        clone=clone,
        probe=probe,
        dry_run=dry_run,
        note=console.note,
    )
    if as_json:
        draft = added.editor.draft
        report = series_report.update_as_json(draft, added.outcomes, added.changed, dry_run)
        console.print_json(report)
    else:
        series_report.print_outcomes(added.editor.name, added.outcomes)
        if added.probe:
            console.say(f"The probe of {added.fix_id} is {hints.short_path(added.probe)}")
        elif added.changed and not (sources or dry_run):
            console.say(f"Updated {added.fix_id}")
    if not added.changed:
        console.note("The series has all of that already.")
    elif dry_run:
        series_report.note_dry_run(added.changed)
    else:
        console.note(_next_step(added))
    return 0


def _next_step(added: Added) -> str:
    project = added.editor.draft.project
    fix_ids = [outcome.fix for outcome in added.outcomes] or [added.fix_id]
    fixes = list(map(project.series.fix, fix_ids))
    lacking = (v for v in project.lock for f in fixes if f.wants_patch(v) and not f.variant(v))
    if versions := ", ".join(map(str, dict.fromkeys(lacking))):
        if len(fixes) == 1:
            return f"Next, carry it to {versions}: {hints.command_hint('port', added.fix_id)}."
        return f"Next, carry them to {versions}: {hints.command_hint('port')}."
    release = f"{project.name}=={added.outcomes[0].release}" if added.outcomes else project.name
    return hints.next_step(fixes[:1], release)
