"""Laying a release's fixes out as commits."""

from __future__ import annotations

import os
import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from .._util import digests
from .._util.atomic import write_file
from ..diff import Message
from ..errors import BackpatchError
from ..planning.states import FixState
from ..releases.stock_files import StockFiles
from ..targets.branches.commit_tree import CommitTree
from ..targets.branches.commits import add_commit
from ..tree import File, Tree, net_changes
from ..workspace import Workspace
from .arguments import select
from .checkout import Checkout, CheckoutState, is_checkout, read_state, write_state
from .draft import SeriesDraft
from .editor import FixOutcome, SeriesChange, SeriesEditor
from .exporting import BUNDLE_MESSAGE
from .merging import Merge
from .porting import Porter
from .stack import StackedFix, has_bug

EDIT_FOLDER = "edit"


def edit_release(
    workspace: Workspace, release: str, stock_files: StockFiles, folder: Path | None = None
) -> tuple[Path, list[FixOutcome]]:
    """Open a release as a git checkout, by default in the workspace's edit/."""
    selection = select(workspace, [release])
    with closing(SeriesEditor(SeriesDraft(selection.project), stock_files)) as editor:
        version, *more = editor.select(selection.specifiers[0])
        if more:
            raise BackpatchError(
                f"'{release}' is several releases. Name one: {editor.name}=={more[-1]}."
            )
        editor.source(version)
        editor.draft.commit()  # a new release, and what it showed of the layout
        editor.restart()
        return open_checkout(editor, version, folder)


def open_checkout(
    editor: SeriesEditor, version: Version, folder: Path | None
) -> tuple[Path, list[FixOutcome]]:
    """Make the checkout, or bring it up to date if it holds no unsaved work."""
    root = editor.draft.root
    chosen = folder or root / EDIT_FOLDER / f"{editor.name}-{version}"
    state = CheckoutState(
        os.path.relpath(root.resolve(), chosen.resolve()), editor.name, str(version)
    )
    old = read_state(chosen) if is_checkout(chosen) else None
    if old and old.head:
        with Checkout(chosen).held() as checkout:
            state.stock, state.stock_digest, state.head = old.stock, old.stock_digest, old.head
            if was_interrupted(old, editor.draft):
                checkout.clear_stale_locks()
                state.saved = old.saved
            else:
                _refuse_unsaved(checkout, old)
                state.saved = checkout.picked or old.head
            write_state(chosen, state)
            return chosen, write_commits(editor, checkout, state)
    # A run that was killed at once leaves a .git with nothing in it.
    others = [
        p for p in chosen.glob("*") if p.name != ".git" or any(p.glob("[!.]*")) or p.is_file()
    ]
    if others and not old:
        raise BackpatchError(f"{chosen} is not empty. Pick another folder with -o.")
    if not folder and not any(chosen.parent.glob("[!.]*")):
        write_file(chosen.parent / ".gitignore", b"# Checkouts made by `backpatch edit`.\n*\n")
    was_there = chosen.exists()
    try:
        write_state(chosen, state)
        with Checkout.create(chosen).held() as checkout:
            checkout.clear_stale_locks()
            return chosen, write_commits(editor, checkout, state)
    except BaseException:
        if not was_there:
            shutil.rmtree(chosen, ignore_errors=True)
        raise


def was_interrupted(state: CheckoutState, draft: SeriesDraft) -> bool:
    """Whether the workspace has the checkout's work, and the checkout has yet to move on."""
    stored = patch_digests(draft, Version(state.release))
    return bool(state.saved) and state.saved_patches.items() <= stored.items()


def write_commits(
    editor: SeriesEditor, checkout: Checkout, state: CheckoutState
) -> list[FixOutcome]:
    """One commit for each fix, up to the first conflict. The draft is spent afterwards."""
    version = Version(state.release)
    state.patches = patch_digests(editor.draft, version)
    state.conflict = ""
    porter, outcomes, conflict = Porter(editor, version), [], None
    for fix in editor.draft.series.fixes:
        if not has_bug(fix, version):
            continue
        if conflict:
            outcomes.append(FixOutcome(fix.id, state.release, SeriesChange.WAITING))
        elif fix.id in state.skipped:
            porter.pass_over(fix)
            outcomes.append(FixOutcome(fix.id, state.release, SeriesChange.SKIPPED))
        else:
            outcome = porter.port(fix)
            if outcome.result is not SeriesChange.MERGED and fix.id in porter.merges:
                conflict, state.conflict = porter.merges[fix.id], fix.id
                outcome = replace(outcome, result=FixState.CONFLICT)
            outcomes.append(outcome)
    head = _stock(editor, checkout, state, porter.stack.source)
    if bundle := net_changes(porter.stack.source, porter.stack.bundle):
        head = add_commit(checkout, head, bundle, BUNDLE_MESSAGE)
    state.bottom, commits = head, {}
    for fix_id, layer in porter.stack.layers.items():
        head = commits[fix_id] = _add(editor, checkout, head, fix_id, layer)
    if conflict:
        commits[state.conflict] = _add(editor, checkout, head, state.conflict, conflict.layer)
    top = commits.get(state.conflict, head)
    if state.head and not state.saved:  # the caller has dealt with any edits
        state.saved = checkout.snapshot(checkout.uncommitted())
    checkout.update_files(state.saved, top)
    state.head, state.saved, state.saved_patches = head, top, {}
    write_state(checkout.folder, state)
    checkout.move_to(head, keep_files=True)
    if conflict:
        checkout.stop_at(top, _stages(conflict), keep_files=True)
    state.saved = ""
    state.applied = [each.fix for each in outcomes if each.result is FixState.APPLIES]
    state.origins = {outcome.fix: outcome.patch for outcome in outcomes if outcome.patch}
    for fix_id, merge in porter.merges.items():
        if origin := editor.draft.series.fix(fix_id).variant(merge.base_version):
            state.origins[fix_id] = origin.file
    state.messages = {
        fix_id: message_digest(checkout.message(commit)[1]) for fix_id, commit in commits.items()
    }
    write_state(checkout.folder, state)
    return outcomes


def patch_digests(draft: SeriesDraft, version: Version) -> dict[str, str]:
    own = {fix.id: fix.variant(version) for fix in draft.series.fixes}
    stored = {fix_id: draft.read(draft.path_of(v.file)) for fix_id, v in own.items() if v}
    return {fix_id: digests.of_bytes(data or b"") for fix_id, data in stored.items()}


def message_digest(message: Message) -> str:
    """Blind to the date and to spacing, which git tidies whenever it rewrites a commit."""
    return digests.of_data([message.subject, message.body.split(), message.author])


def _stock(editor: SeriesEditor, checkout: Checkout, state: CheckoutState, source: Tree) -> str:
    """The release's commit. It is slow to write, so it is kept while its files are the same."""
    hashes = [file.sha256 for file in editor.draft.lock[Version(state.release)]]
    digest = digests.of_data([hashes, list(source.paths())])
    if digest != state.stock_digest:
        state.stock = checkout.add_stock(source, f"{state.project} {state.release}")
        state.stock_digest = digest
    return state.stock


def _add(
    editor: SeriesEditor, checkout: Checkout, parent: str, fix_id: str, layer: StackedFix
) -> str:
    subject = layer.message.subject or editor.draft.series.fix(fix_id).title
    return checkout.add_fix(parent, fix_id, replace(layer.message, subject=subject), layer.changes)


def _stages(merge: Merge) -> dict[str, tuple[File | None, ...]]:
    base, ours = merge.base, merge.layer.before
    return {
        each.path: (
            base.before.read(each.base_path),
            ours.read(each.path),
            base.after.read(each.base_path),
        )
        for each in merge.result.conflicts
    }


def _refuse_unsaved(checkout: Checkout, state: CheckoutState) -> None:
    checkout.require_settled()
    edits, picked = checkout.uncommitted(), checkout.picked
    if picked:  # markers that nobody has touched are no work
        edits = net_changes(CommitTree(checkout, picked), edits)
    if edits or checkout.commit_of("HEAD") != state.head:
        raise BackpatchError(
            f"{checkout.folder} has work that is not saved. Run `backpatch save`, or delete the "
            "folder to start again."
        )
