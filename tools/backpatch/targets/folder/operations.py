"""`apply` and `revert` on folders: find them, lock them, check everything, then write."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from shlex import quote

from ..._util.folder_tree import prefix_of
from ..._util.words import Note, listed, silent
from ...errors import BackpatchError, Finding
from ...releases.selection import check_fix_ids
from ...workspace import Workspace
from . import discovery, reversal
from .editable import patched_sources
from .outcome import FolderOutcome, FolderReport
from .patches import Options, apply_patches, read_sources
from .revisions import is_gone
from .series import apply_series
from .session import Session, open_session
from .sync import no_longer_listed, sync_patches


def apply_series_to_folder(
    workspace: Workspace,
    folder: Path | None = None,
    *,
    python: str | None = None,
    project: str | None = None,
    fix_ids: Collection[str] = (),
    skipped: Collection[str] = (),
    dry_run: bool = False,
    note: Note = silent,
) -> list[FolderReport]:
    """Patch `folder`, or the environment of `python`. Anything `stuck` stops every write."""
    if folder:
        copies = discovery.find_copies(folder, workspace, project)
    else:
        copies = discovery.copies_in_environment(str(python), workspace, project)
    if not copies:
        raise BackpatchError(
            f"{folder or python} has no {project or ' or '.join(workspace.projects)}. Name a "
            "site-packages or the top of a source tree. For another project, pick its workspace "
            "with -C, or give --patch."
        )
    check_fix_ids([copy.project for copy in copies], [*fix_ids, *skipped])
    chosen = [(copy, copy.project.series.own_fix_ids(fix_ids)) for copy in copies]
    chosen = [(copy, ids) for copy, ids in chosen if ids != []]

    def work(session: Session) -> list[FolderOutcome]:
        here = ((copy, ids) for copy, ids in chosen if copy.root == session.root)
        return [each for copy, ids in here for each in apply_series(session, copy, ids, skipped)]

    return _in_sessions({copy.root for copy, _ in chosen}, work, dry_run, note)


def apply_patch_files(
    sources: Sequence[Path],
    folder: Path | None = None,
    *,
    python: str | None = None,
    project: str | None = None,
    options: Options | None = None,
    sync: bool = False,
    dry_run: bool = False,
    note: Note = silent,
) -> list[FolderReport]:
    """Apply patch files and folders of them. With `sync`, every other patch file comes off."""
    patches = read_sources(sources, may_be_empty=sync)
    for text in (text for patch in patches for text in patch.notes):
        note(f"warning: {text}")
    target = (
        discovery.site_packages(folder)
        if folder
        else discovery.install_folder(str(python), project)
    )

    def work(session: Session) -> list[FolderOutcome]:
        if sync:
            return sync_patches(session, target, patches, options or Options())
        before, here = list(session.layers), session.patch_layers(prefix_of(target, session.root))
        outcomes = apply_patches(session, target, patches, options or Options())
        touched = {path for layer in session.layers if layer not in before for path in layer.files}
        unlisted = list(no_longer_listed(here, sources, patches))
        for layer in here:
            if layer not in unlisted and is_gone(layer) and not touched.isdisjoint(layer.files):
                note(
                    f"warning: {layer.name} is still applied to the same files, and is gone. If "
                    "this patch replaces it, run this again with --sync."
                )
        for layer in unlisted:
            text = f"{layer.name} is still applied, and its folder no longer lists it."
            if not touched.isdisjoint(layer.files):  # the new patch may be the same one, renamed
                raise Finding(f"{text} Nothing was changed. Run this again with --sync.")
            note(f"warning: {text} --sync takes it off.")
        return outcomes

    return _in_sessions([discovery.installation_root(target)], work, dry_run, note)


def revert_folder(
    folder: Path | None = None,
    *,
    python: str | None = None,
    project: str | None = None,
    force: bool = False,
    dry_run: bool = False,
    note: Note = silent,
) -> list[FolderReport]:
    """Give `folder`, or the environment of `python`, its stock files back."""
    folders = [discovery.site_packages(folder)] if folder else discovery.search_path(str(python))
    prefixes = {root: prefix for each in folders for root, prefix in reversal.state_roots(each)}

    def work(session: Session) -> list[FolderOutcome]:
        outcomes = reversal.revert(session, prefixes[session.root], project, force)
        if released := listed(session.released, 1):
            note(f"Reinstalled or removed since patching, so left alone: {released}")
        if project and (others := [layer.name for layer in session.layers]):
            note(f"Still applied, as --project leaves them out: {', '.join(others)}")
        return outcomes

    reports = _in_sessions(prefixes, work, dry_run, note)
    for name in (name for each in folders for name in reversal.built_wheels(each)):
        note(f"{name} came as a patched wheel, and keeps its fixes until you install a stock one.")
    for source in (source for each in folders for source in patched_sources(each)):
        if source not in prefixes:
            note(f"An installed source folder is patched: `backpatch revert {quote(str(source))}`.")
    return [report for report in reports if report.outcomes]


def _in_sessions(
    roots: Iterable[Path], work: Callable[[Session], list[FolderOutcome]], dry_run: bool, note: Note
) -> list[FolderReport]:
    with ExitStack() as locks:
        sessions = [locks.enter_context(open_session(r, dry_run, note)) for r in sorted(roots)]
        reports = [FolderReport.of(session, work(session)) for session in sessions]
        if not (dry_run or any(report.stuck for report in reports)):
            for session in sessions:
                session.commit()
    return reports
