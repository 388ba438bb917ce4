"""`backpatch apply`: a series or patch files onto a folder, or a series onto a clone's tags."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...errors import BackpatchError, Finding
from .. import options
from ..options import project_option, python_option
from ..output import console
from ..output.folder_report import FolderReport, print_reports

if TYPE_CHECKING:
    from ...targets.folder.discovery import Copy
    from ...targets.folder.outcome import FolderOutcome
    from ...targets.folder.patches import Options
    from ...targets.folder.session import Session

    Work = Mapping[Path, Callable[[Session], list[FolderOutcome]]]


@click.command("apply")
@click.argument("target", required=False, type=click.Path(exists=True, path_type=Path))
@python_option
@project_option
@options.fix_option
@click.option(
    "--patch",
    "patch_files",
    metavar="FILE",
    multiple=True,
    type=click.Path(allow_dash=True, path_type=Path),
    help="Apply this in place of the series: a patch, a folder of them, or - for standard input. "
    "May be repeated.",
)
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
@click.option(
    "--exclude",
    metavar="GLOB",
    multiple=True,
    help="Leave these files of --patch out, such as 'tests/*'. May be repeated.",
)
@click.option(
    "--release",
    "releases",
    metavar="RELEASE",
    multiple=True,
    help="In a clone: only these releases' tags. May be repeated.",
)
@click.option("--onto", metavar="BRANCH", help="In a clone: put the fixes on top of this branch.")
@options.dry_run_option
@options.json_option
@options.workspace_option
def command(
    target: Path | None,
    python: str | None,
    project: str | None,
    fix_ids: tuple[str, ...],
    patch_files: tuple[Path, ...],
    base: Path | None,
    strip: int | None,
    exclude: tuple[str, ...],
    releases: tuple[str, ...],
    onto: str | None,
    dry_run: bool,
    as_json: bool,
) -> int:
    """Patch a site-packages, a source folder or a git clone's tags.

    A folder is changed all or nothing, and `backpatch revert` undoes it. A clone gets a branch
    backpatch/TAG for each supported tag, and its work tree is left alone, except by --patch.

    \b
    Examples:
      backpatch apply --python .venv/bin/python
      backpatch apply /usr/lib/python3/dist-packages --patch one.patch --patch two.patch
      backpatch apply flashinfer-clone --release 0.2.2
    """
    from ...targets.folder.discovery import is_clone

    if (target is None) == (python is None):
        raise click.UsageError("Name a folder, or an environment with --python, but not both.")
    if target and not target.is_dir():
        raise click.UsageError(
            f"{target} is not a folder. A patch goes after --patch, and a wheel or an sdist to "
            "`backpatch build`."
        )
    if not patch_files and (base or exclude or strip is not None):
        raise click.UsageError("--base, --exclude and -p go with --patch.")
    if patch_files and fix_ids:
        raise click.UsageError("--patch takes the place of the series, so --fix cannot go with it.")
    if target and not patch_files and is_clone(target):
        from . import apply_branches

        return apply_branches.run(
            target,
            project=project,
            releases=releases,
            onto=onto,
            fix_ids=fix_ids,
            dry_run=dry_run,
            as_json=as_json,
        )
    if releases or onto:
        raise click.UsageError(
            "--release and --onto are for a series on a git clone. "
            "To say which release a folder holds, write --project NAME==VERSION."
        )
    if patch_files:
        from ...targets.folder.patches import Options

        work = _patch_work(target, python, project, patch_files, Options(strip, exclude, base))
    else:
        work = _series_work(target, python, project, fix_ids)
    return _run(work, dry_run, as_json)


def _patch_work(
    target: Path | None,
    python: str | None,
    project: str | None,
    files: Sequence[Path],
    options: Options,
) -> Work:
    from ...targets.folder.discovery import install_folder, installation_root, site_packages
    from ...targets.folder.patches import apply_patches, read_sources

    patches = read_sources(files)
    for text in (text for patch in patches for text in patch.notes):
        console.note(f"warning: {text}")
    folder = site_packages(target) if target else install_folder(str(python), project)
    work = partial(apply_patches, folder=folder, patches=patches, options=options)
    return {installation_root(folder): work}


def _series_work(
    target: Path | None, python: str | None, project: str | None, fix_ids: Sequence[str]
) -> Work:
    from ...releases.selection import check_fix_ids
    from ...targets.folder.discovery import copies_in_environment, find_copies
    from ...targets.folder.series import apply_series

    workspace = options.current_workspace()
    if target:
        copies = find_copies(target, workspace, project)
    else:
        copies = copies_in_environment(str(python), workspace, project)
    if not copies:
        raise BackpatchError(
            f"{target or python} has no {project or ' or '.join(workspace.projects)}. Name a "
            "site-packages or the top of a source tree. For another project, pick its workspace "
            "with -C, or give --patch."
        )
    check_fix_ids([copy.project for copy in copies], fix_ids)

    def chosen(copy: Copy) -> list[str] | None:
        return copy.project.series.own_fix_ids(fix_ids)

    copies = [copy for copy in copies if chosen(copy) != []]

    def work(session: Session) -> list[FolderOutcome]:
        here = (copy for copy in copies if copy.root == session.root)
        return [outcome for copy in here for outcome in apply_series(session, copy, chosen(copy))]

    return {copy.root: work for copy in copies}


def _run(work: Work, dry_run: bool, as_json: bool) -> int:
    from ...targets.folder.session import open_session

    with ExitStack() as locks:
        sessions = [
            locks.enter_context(open_session(r, dry_run, console.note)) for r in sorted(work)
        ]
        reports = [FolderReport.of(session, work[session.root](session)) for session in sessions]
        stuck = [outcome for report in reports for outcome in report.outcomes if outcome.stuck]
        written = not (stuck or dry_run)
        for session in sessions if written else ():
            session.commit()
    print_reports(reports, written, as_json)
    if stuck:
        reasons = (f"{o.name}: {o.detail}" if o.release else o.detail for o in stuck)
        raise Finding("\n".join([*reasons, "Nothing was changed."]))
    return 0
