"""`backpatch revert`: give a folder its stock files back."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from .. import options
from ..output import console
from ..output.folder_report import print_reports


@click.command("revert")
@click.argument("folder", required=False, type=options.EXISTING_FOLDER)
@options.python_option
@click.option("--project", metavar="NAME", help="Only what was applied to this project.")
@click.option("--force", is_flag=True, help="Drop edits that were made to patched files since.")
@options.dry_run_option
@options.json_option
def command(
    folder: Path | None, python: str | None, dry_run: bool, as_json: bool, **flags: Any
) -> int:
    """Undo what `backpatch apply` did to a folder.

    Files that an installer has replaced since are left as they are. If someone has edited a patched
    file, nothing is changed.

    \b
    Example:
      backpatch revert --python .venv/bin/python
    """
    from ...targets.folder.operations import revert_folder

    options.require_one_place(folder, python)
    reports = revert_folder(folder, python=python, dry_run=dry_run, note=console.note, **flags)
    print_reports(reports, not dry_run, as_json)
    if not (as_json or reports):
        console.say(f"Nothing to revert in {folder or f'the environment of {python}'}.")
    return 0
