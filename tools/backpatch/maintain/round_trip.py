"""`edit` and `save`: a release goes out to a checkout, and its commits come back as patches."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from .._util.folder_tree import FolderTree
from .._util.words import Note, listed, silent
from ..errors import BackpatchError
from ..planning.file_kinds import is_in_package
from ..planning.states import FixState
from ..releases.stock_files import StockFiles
from ..workspace import Workspace, load_workspace
from .arguments import select
from .checkout import Checkout, CheckoutState, read_state, write_state
from .draft import SeriesDraft
from .editing import open_checkout, patch_digests, was_interrupted, write_commits
from .editor import FixOutcome, SeriesEditor
from .history import read_history
from .saving import save_entries


@dataclass(frozen=True)
class Opened:
    project: str
    checkout: Path
    outcomes: Sequence[FixOutcome]


@dataclass(frozen=True)
class Saved:
    editor: SeriesEditor
    state: CheckoutState
    outcomes: Sequence[FixOutcome] = ()
    changed: Sequence[Path] = ()
    laid_out: Sequence[FixOutcome] = ()  # the checkout as it is afterwards

    @property
    def pending(self) -> list[FixOutcome]:
        return [outcome for outcome in self.laid_out if outcome.result is not FixState.APPLIES]


def edit_release(
    workspace: Workspace,
    release: str,
    stock_files: StockFiles,
    folder: Path | None = None,
    note: Note = silent,
) -> Opened:
    """Open a release as a git checkout, by default in the workspace's edit/."""
    selection = select(workspace, [release])
    with closing(SeriesEditor(SeriesDraft(selection.project), stock_files, note)) as editor:
        version, *more = editor.select(selection.specifiers[0])
        if more:
            raise BackpatchError(
                f"'{release}' is several releases. Name one: {editor.name}=={more[-1]}."
            )
        editor.source(version)
        editor.draft.commit()  # a new release, and what it showed of the layout
        editor.restart()
        return Opened(editor.name, *open_checkout(editor, version, folder))


def save_checkout(
    folder: Path,
    stock_files: StockFiles,
    *,
    workspace: Path | None = None,
    into: str | None = None,
    this_release: bool = False,
    dry_run: bool = False,
    note: Note = silent,
) -> Saved:
    """Write a checkout's work into its workspace, then move the checkout on."""
    state = read_state(folder)
    if not state.head:
        raise BackpatchError(f"`backpatch edit` did not finish making {folder}. Run it again.")
    with Checkout(folder).held() as checkout:
        state = read_state(folder)
        root = workspace or (folder / state.workspace).resolve()
        draft = SeriesDraft(load_workspace(root).project(state.project))
        with closing(SeriesEditor(draft, stock_files, note)) as editor:
            if was_interrupted(state, draft):
                if dry_run:
                    raise BackpatchError("A run was interrupted here. Finish it without --dry-run.")
                note(f"Finishing the work of a run that was interrupted in {folder}")
                checkout.clear_stale_locks()
                finished = _move_on(Saved(editor, state), checkout)
                if finished.pending:  # which nobody has reviewed yet
                    return finished
            return _save(editor, checkout, state, into, this_release, dry_run)


def _save(
    editor: SeriesEditor,
    checkout: Checkout,
    state: CheckoutState,
    into: str | None,
    this_release: bool,
    dry_run: bool,
) -> Saved:
    draft, disk, untracked = editor.draft, FolderTree(checkout.folder), checkout.untracked()
    new_files = {path: disk.read(path) for path in untracked if is_in_package(draft.series, path)}
    entries = read_history(checkout, state, into, new_files)
    before = patch_digests(draft, Version(state.release))
    outcomes = save_entries(editor, state, entries, spread=not this_release)
    if new_files:
        editor.note(f"New in the package, so saved too: {listed(list(new_files), 10)}")
    if others := [p for p in untracked if p not in new_files] + checkout.untracked_libraries():
        editor.note(
            f"Not saved until you `git add` them: {listed(others, 10)} (with -f if ignored)"
        )
    if dry_run:
        return Saved(editor, state, outcomes, draft.commit(dry_run=True))
    after = patch_digests(draft, Version(state.release))
    state.saved = checkout.snapshot({**checkout.uncommitted(), **new_files})
    state.saved_patches = dict(sorted(after.items() - before.items()))
    write_state(checkout.folder, state)
    return _move_on(Saved(editor, state, outcomes, draft.commit()), checkout)


def _move_on(saved: Saved, checkout: Checkout) -> Saved:
    editor = saved.editor
    editor.restart()
    written = editor.draft.project
    laid_out = write_commits(editor, checkout, saved.state)
    editor.draft = SeriesDraft(written)  # the ports that were laid out are not stored yet
    return replace(saved, laid_out=laid_out)
