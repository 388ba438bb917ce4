"""`backpatch apply`: a series or patch files onto a folder, or a series onto a clone's tags."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import click

from ...errors import Finding
from .. import options
from ..output import console
from ..output.folder_report import print_reports


@click.command("apply")
@click.argument("target", required=False, type=options.EXISTING_PATH)
@options.python_option
@options.project_option
@options.fix_option
@options.skip_option
@options.repeatable(
    "--patch",
    "patch_files",
    "FILE",
    "Apply this in place of the series: a patch, a folder of them, or - for standard input.",
    type=click.Path(allow_dash=True, path_type=Path),
)
@click.option(
    "--sync", is_flag=True, help="Take off patch files that --patch has revised or no longer lists."
)
@click.option("--fuzz", is_flag=True, help="Place the hunks of --patch as GNU patch would.")
@click.option(
    "--base",
    metavar="DIR",
    type=options.EXISTING_FOLDER,
    help="Merge three ways: DIR holds the files that --patch was written against.",
)
@click.option(
    "-p",
    "--strip",
    metavar="N",
    type=click.IntRange(0),
    help="Strip N folders from the paths in --patch. By default this is worked out.",
)
@options.repeatable(
    "--exclude", "exclude", "GLOB", "Leave these files of --patch out, such as 'tests/*'."
)
@options.repeatable("--release", "releases", "RELEASE", "In a clone: only these releases' tags.")
@click.option("--onto", metavar="BRANCH", help="In a clone: put the fixes on top of this branch.")
@click.option("--work-tree", is_flag=True, help="In a clone: patch its files, as in a folder.")
@options.dry_run_option
@options.json_option
@options.workspace_option
def command(
    target: Path | None,
    python: str | None,
    patch_files: tuple[Path, ...],
    work_tree: bool,
    as_json: bool,
    **flags: Any,
) -> int:
    """Patch a site-packages, a source folder or a git clone's tags.

    A folder is changed all or nothing, and `backpatch revert` undoes it. A clone gets a branch
    backpatch/TAG for each supported tag, and its work tree is left alone, except by --patch
    and --work-tree.

    \b
    Examples:
      backpatch apply --python .venv/bin/python
      backpatch apply /usr/lib/python3/dist-packages --patch patches/ --sync
      backpatch apply flashinfer-clone --release 0.2.2
    """
    from ...targets.folder.discovery import is_clone
    from ...targets.folder.operations import apply_patch_files, apply_series_to_folder
    from ...targets.folder.patches import Options

    options.require_one_place(target, python)
    if target and not target.is_dir():
        raise click.UsageError(
            f"{target} is not a folder. A patch goes after --patch, and a wheel or an sdist to "
            "`backpatch build`."
        )
    for_series = options.take(flags, "fix_ids", "skipped")
    for_clone = options.take(flags, "releases", "onto")
    how, sync = (
        Options(**options.take(flags, "strip", "exclude", "base", "fuzz")),
        flags.pop("sync"),
    )
    if not patch_files and (sync or how != Options()):
        raise click.UsageError("--sync, --fuzz, --base, --exclude and -p go with --patch.")
    if patch_files and any(for_series.values()):
        flag = "--fix" if for_series["fix_ids"] else "--skip"
        raise click.UsageError(
            f"--patch takes the place of the series, so {flag} cannot go with it."
        )
    if how.base and how.fuzz:
        raise click.UsageError("--base merges a patch, so --fuzz cannot go with it.")
    if target and not (patch_files or work_tree) and is_clone(target):
        from . import apply_branches

        return apply_branches.run(target, as_json=as_json, **for_series, **for_clone, **flags)
    if any(for_clone.values()):
        raise click.UsageError(
            "--release and --onto are for a series on a git clone. "
            "To say which release a folder holds, write --project NAME==VERSION."
        )
    if patch_files:
        apply = partial(apply_patch_files, patch_files, options=how, sync=sync)
    else:
        apply = partial(apply_series_to_folder, options.current_workspace(), **for_series)
    reports = apply(target, python=python, note=console.note, **flags)
    stuck = [outcome for report in reports for outcome in report.stuck]
    print_reports(reports, not (stuck or flags["dry_run"]), as_json)
    if stuck:
        reasons = (f"{o.name}: {o.detail}" if o.release else o.detail for o in stuck)
        raise Finding("\n".join([*reasons, "Nothing was changed."]))
    return 0
