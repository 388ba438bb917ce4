"""`backpatch revert`: give a folder its stock files back."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .. import options
from ..options import python_option
from ..output import console
from ..output.folder_report import FolderReport, print_reports

if TYPE_CHECKING:
    from ...targets.folder.session import Session


@click.command("revert")
@click.argument("folder", required=False, type=options.EXISTING_FOLDER)
@python_option
@click.option("--project", metavar="NAME", help="Only what was applied to this project.")
@click.option("--force", is_flag=True, help="Drop edits that were made to patched files since.")
@options.dry_run_option
@options.json_option
def command(
    folder: Path | None,
    python: str | None,
    project: str | None,
    force: bool,
    dry_run: bool,
    as_json: bool,
) -> int:
    """Undo what `backpatch apply` did to a folder.

    Files that an installer has replaced since are left as they are. If someone has edited a patched
    file, nothing is changed.

    \b
    Example:
      backpatch revert --python .venv/bin/python
    """
    from ...targets.folder.discovery import search_path, site_packages
    from ...targets.folder.reversal import built_wheels, revert, state_roots
    from ...targets.folder.session import open_session

    if (folder is None) == (python is None):
        raise click.UsageError("Name a folder, or an environment with --python, but not both.")
    folders = [site_packages(folder)] if folder else search_path(str(python))
    roots = {root: prefix for each in folders for root, prefix in state_roots(each)}
    with ExitStack() as locks:
        sessions = [
            locks.enter_context(open_session(r, dry_run, console.note)) for r in sorted(roots)
        ]
        reports = [FolderReport.of(s, revert(s, roots[s.root], project, force)) for s in sessions]
        for session in sessions:
            _note_released(session)
            if not dry_run:
                session.commit()
    print_reports([report for report in reports if report.outcomes], not dry_run, as_json)
    if not as_json and not any(report.outcomes for report in reports):
        console.say(f"Nothing to revert in {folder or f'the environment of {python}'}.")
    if project and (others := [layer.name for s in sessions for layer in s.layers]):
        console.note(f"Still applied, as --project leaves them out: {', '.join(others)}")
    for name in (name for each in folders for name in built_wheels(each)):
        console.note(
            f"{name} came as a patched wheel, and keeps its fixes until you install a stock one."
        )
    return 0


def _note_released(session: Session) -> None:
    if released := session.released:
        more = f" and {len(released) - 1} more" * (len(released) > 1)
        console.note(f"Reinstalled or removed since patching, so left alone: {released[0]}{more}")
