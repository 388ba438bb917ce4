"""Writing a checkout's commits back into the series."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from .._util.folder_tree import FolderTree
from .._util.redaction import without_passwords
from .._util.words import listed
from ..diff import FilePatch, Message, Patch
from ..diff.application import try_patch
from ..errors import BackpatchError
from ..planning.file_kinds import is_in_package, is_optional
from ..planning.shipped_files import parse_stored
from ..planning.states import FixState
from ..releases.stock_files import StockFiles
from ..tree import net_changes
from ..workspace import Fix, PatchFile, load_workspace
from . import naming, variants
from .checkout import Checkout, CheckoutState, Entry, read_state, write_state
from .draft import SeriesDraft
from .editing import message_digest, patch_digests, was_interrupted, write_commits
from .editor import FixOutcome, SeriesChange, SeriesEditor, SeriesUpdate
from .history import read_history
from .range_edits import in_words
from .review import review_fix
from .stack import FixStack, StackedFix, has_bug, stack_of


@dataclass(frozen=True)
class _Edit:
    """A new text for the patch that a release had."""

    old: PatchFile
    data: bytes

    @property
    def patch(self) -> Patch:
        return parse_stored(self.data, self.old.file)


def save_checkout(
    folder: Path,
    stock_files: StockFiles,
    *,
    workspace: Path | None = None,
    into: str | None = None,
    this_release: bool = False,
    dry_run: bool = False,
) -> tuple[SeriesUpdate, list[FixOutcome]]:
    """Write a checkout's work into its workspace, move the checkout on, and say what it holds."""
    if not read_state(folder).head:
        raise BackpatchError(f"`backpatch edit` did not finish making {folder}. Run it again.")
    with Checkout(folder).held() as checkout:
        state = read_state(folder)
        root = workspace or (folder / state.workspace).resolve()
        draft = SeriesDraft(load_workspace(root).project(state.project))
        with closing(SeriesEditor(draft, stock_files)) as editor:
            if was_interrupted(state, draft):
                if dry_run:
                    raise BackpatchError("A run was interrupted here. Finish it without --dry-run.")
                editor.note(f"Finishing the work of a run that was interrupted in {folder}")
                checkout.clear_stale_locks()
                laid_out = _move_on(editor, checkout, state)
                if unsaved(laid_out):  # which nobody has reviewed yet
                    return SeriesUpdate(draft, [], []), laid_out
            update = _save(editor, checkout, state, into, spread=not this_release, dry_run=dry_run)
            return update, [] if dry_run else _move_on(editor, checkout, state)


def unsaved(laid_out: Sequence[FixOutcome]) -> list[FixOutcome]:
    return [outcome for outcome in laid_out if outcome.result is not FixState.APPLIES]


def _save(
    editor: SeriesEditor,
    checkout: Checkout,
    state: CheckoutState,
    into: str | None,
    spread: bool,
    dry_run: bool,
) -> SeriesUpdate:
    draft, disk, untracked = editor.draft, FolderTree(checkout.folder), checkout.untracked()
    in_package = [path for path in untracked if is_in_package(draft.series, path)]
    # git lists a clone as a folder, without its files.
    if clones := [path[:-1] for path in in_package if path.endswith("/")] + checkout.submodules():
        raise BackpatchError(
            f"{clones[0]} is a git repository of its own, which a patch cannot hold, so nothing "
            "was saved. To save its files, delete its .git. If you ran `git add` on it, also run "
            f"`git rm -f --cached {shlex.quote(clones[0])}` and amend any commit that has it."
        )
    new_files = {path: disk.read(path) for path in in_package}
    entries = read_history(checkout, state, into, new_files)
    before = patch_digests(draft, Version(state.release))
    outcomes = save_entries(editor, state, entries, spread=spread)
    if new_files:
        editor.note(f"New in the package, so saved too: {listed(list(new_files), 10)}")
    if others := [p for p in untracked if p not in new_files] + checkout.untracked_libraries():
        editor.note(
            f"Not saved until you `git add` them: {listed(others, 10)} (with -f if ignored)"
        )
    if not dry_run:
        after = patch_digests(draft, Version(state.release))
        state.saved = checkout.snapshot({**checkout.uncommitted(), **new_files})
        state.saved_patches = dict(sorted(after.items() - before.items()))
        write_state(checkout.folder, state)
    return SeriesUpdate(draft, outcomes, draft.commit(dry_run=dry_run))


def _move_on(editor: SeriesEditor, checkout: Checkout, state: CheckoutState) -> list[FixOutcome]:
    written = editor.draft.project
    editor.restart()
    laid_out = write_commits(editor, checkout, state)
    editor.draft = SeriesDraft(written)  # the ports that were laid out are not stored yet
    return laid_out


def save_entries(
    editor: SeriesEditor, state: CheckoutState, entries: Sequence[Entry], *, spread: bool
) -> list[FixOutcome]:
    """Record each commit that differs from its patch. With `spread`, on other releases too."""
    draft, version = editor.draft, Version(state.release)
    if version not in draft.lock:
        raise BackpatchError(
            f"{editor.name} {version} is no longer locked. Lock it, and save again."
        )
    entries = [entry for entry in entries if entry.changes]
    _check_against_series(draft, state, entries)
    commits = _with_ids(draft, entries)
    stack, outcomes, edits = FixStack(editor, version), {}, {}
    for fix in draft.series.fixes:
        if fix.id not in commits:
            continue
        layer = _layer(draft, stack, state, fix, commits[fix.id])
        own, stored = fix.variant(version), stack.stored_layer(fix)
        if not (stored and (stored.changes, stored.message) == (layer.changes, layer.message)):
            if own and fix.id in state.applied:
                edits[fix.id] = _Edit(own, variants.checked_patch(stack, layer))
            else:
                file = variants.record(draft, fix.id, stack, layer)
                result = SeriesChange.PORTED if fix.variants else SeriesChange.ADDED
                outcomes[fix.id] = FixOutcome(fix.id, state.release, result, patch=file)
        stack.push(fix.id, layer)
    followers = _followers(editor, version, edits) if spread else []
    for fix_id, edit in edits.items():
        outcomes[fix_id] = _store_edit(draft, fix_id, version, edit, followers)
    again = FixStack(editor, version)
    for fix_id, layer in stack.layers.items():
        if fix_id in outcomes:
            remarks = (*outcomes[fix_id].remarks, *review_fix(draft, fix_id, again, layer))
            outcomes[fix_id] = replace(outcomes[fix_id], remarks=remarks)
        again.push(fix_id, layer)
    if state.conflict and state.conflict not in (*commits, *state.skipped):
        state.skipped.append(state.conflict)
    return [outcomes[fix_id] for fix_id in stack.layers if fix_id in outcomes]


def _check_against_series(
    draft: SeriesDraft, state: CheckoutState, entries: Sequence[Entry]
) -> None:
    version, release = Version(state.release), f"{state.project}=={state.release}"
    now, fixes = patch_digests(draft, version), {fix.id: fix for fix in draft.series.fixes}
    present = [entry.fix_id for entry in entries if entry.fix_id]
    for fix_id in present:
        gone = fix_id in state.messages and fix_id not in fixes
        unwanted = fix_id in fixes and not has_bug(fixes[fix_id], version)
        if gone or unwanted or now.get(fix_id) != state.patches.get(fix_id):
            raise BackpatchError(
                f"{fix_id} has changed in the workspace since this checkout was made, and saving "
                f"would undo that. Open another with `backpatch edit {release} -o DIR`, and "
                "cherry-pick your work into it."
            )
    for fix_id in state.applied:
        if fix_id not in present and fix_id in now:
            raise BackpatchError(
                f"The commit of {fix_id} is gone or empty, or has lost its Backpatch-Fix line. If "
                f"the release does not need it, run `backpatch drop {fix_id} {release}`, and save "
                "again."
            )
    known = [fix_id for fix_id in present if fix_id in fixes]
    if known != [fix_id for fix_id in fixes if fix_id in known]:
        raise BackpatchError(
            "The commits are not in the series' order, which all releases share. Put them back, "
            f"or move the [[fix]] tables in {draft.project.series_file} to match."
        )


def _with_ids(draft: SeriesDraft, entries: Sequence[Entry]) -> dict[str, Entry]:
    """The commits by fix. Each new commit becomes a fix, at the same place in the series."""
    known = [fix.id for fix in draft.series.fixes]
    commits: dict[str, Entry] = {}
    for at, entry in enumerate(entries):
        subject = without_passwords(entry.message.subject)
        fix_id = entry.fix_id or naming.unused(naming.fix_id_for("", subject), [*known, *commits])
        if fix_id not in known:
            before = next((e.fix_id for e in entries[at:] if e.fix_id in known), None)
            links = naming.links_in(entry.message.body) or None
            draft.text.add_fix({"id": fix_id, "title": subject or fix_id, "links": links}, before)
        commits[fix_id] = entry
    return commits


def _layer(
    draft: SeriesDraft, stack: FixStack, state: CheckoutState, fix: Fix, entry: Entry
) -> StackedFix:
    if bundled := [path for path in entry.changes if path in stack.bundle]:
        raise BackpatchError(
            f"{bundled[0]} belongs to a bundle, and no patch may change it. Undo that here, and "
            f"edit the file where the bundle takes it from: see {draft.project.series_file}."
        )
    message, carried = entry.message, tuple[FilePatch, ...]()
    if not message.subject:
        message = Message(fix.title, author=naming.UNKNOWN_AUTHOR)
    named = next((v for v in fix.variants if v.file == state.origins.get(fix.id)), None)
    # The release's own patch may have been renamed, by a save in another checkout.
    if origin := fix.variant(stack.version) if fix.id in state.applied else named:
        patch = draft.patch(origin)
        _, unpublished = stack.fit(patch)
        # Also its tests and documents that did not fit, unless the commit now changes them.
        carried = tuple(
            file
            for file in patch.files()
            if file in unpublished or _is_unfit(stack, patch, file, entry)
        )
        if message_digest(message) == state.messages.get(fix.id):
            message = patch.commits[0].message
    return StackedFix(message, stack.tree, net_changes(stack.tree, entry.changes), carried)


def _is_unfit(stack: FixStack, patch: Patch, file: FilePatch, entry: Entry) -> bool:
    is_spare = file.path not in entry.changes and is_optional(stack.source.series, file.path)
    return is_spare and not try_patch(patch.with_only(file), stack.tree)


def _followers(editor: SeriesEditor, version: Version, edits: dict[str, _Edit]) -> list[Version]:
    """The other releases that shared an edited patch, and lose no fix by taking the new one."""
    series, followers = editor.draft.series, []
    for other in (other for other in editor.draft.lock if other != version):
        shared = {i: e.patch for i, e in edits.items() if series.fix(i).variant(other) == e.old}
        if shared:
            before, after = stack_of(editor, other), stack_of(editor, other, instead=shared)
            if before.layers.keys() <= after.layers.keys():
                followers.append(other)
    return followers


def _store_edit(
    draft: SeriesDraft, fix_id: str, version: Version, edit: _Edit, followers: Sequence[Version]
) -> FixOutcome:
    fix = draft.series.fix(fix_id)
    others = [other for other in draft.lock if other != version and fix.variant(other)]
    sharing = [other for other in others if fix.variant(other) == edit.old]
    following = [other for other in sharing if other in followers]
    if following == sharing and variants.rewrite(draft, fix_id, version, edit.data):
        file = edit.old.file
    else:
        file = variants.write_variant(draft, fix_id, version, edit.data, following)
    remarks = [f"also for {in_words(following, draft.lock)}"] if following else []
    if rest := [other for other in others if other not in following]:
        remarks.append(f"not changed for {in_words(rest, draft.lock)}")
    return FixOutcome(
        fix_id, str(version), SeriesChange.UPDATED, patch=file, remarks=tuple(remarks)
    )
