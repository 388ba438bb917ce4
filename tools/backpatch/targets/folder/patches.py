"""Apply other people's patch files to a folder, exactly or by a three-way merge."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from shlex import quote

from ..._util.digests import file_digest, of_data
from ..._util.folder_tree import FolderTree, SubTree, prefix_of
from ...diff import Conflict, Patch, apply_patch, is_applied, parse_patch, read_patches, undo_patch
from ...diff.binary import has_id
from ...diff.limits import PATCH_BYTES
from ...diff.listing import NoPatches
from ...diff.location import locate, strip_paths
from ...diff.moves import is_only_moved
from ...diff.queue import PatchQueue
from ...errors import BackpatchError
from ...planning.file_kinds import excluded
from ...planning.states import FixState
from ...tree import Changes, File, Overlay, Tree
from .editable import editable_source
from .outcome import FolderChange, FolderOutcome
from .revisions import STANDARD_INPUT, may_be_revised, source_of
from .session import Session
from .state import FolderLayer

_FOUND = "its result was there, and stays if --sync drops the patch"


@dataclass(frozen=True)
class Options:
    strip: int | None = None  # None works it out
    exclude: tuple[str, ...] = ()
    base: Path | None = None  # the files that the patches were written against
    fuzz: bool = False


def read_sources(paths: Sequence[Path], *, may_be_empty: bool = False) -> list[Patch]:
    """The patches in files, in folders and on standard input (`-`), in order."""
    patches = []
    for path in paths:
        if str(path) == "-":
            patches.append(parse_patch(sys.stdin.buffer.read(PATCH_BYTES + 1), STANDARD_INPUT))
        else:
            try:
                patches += read_patches(path)
            except NoPatches:
                if not may_be_empty:
                    raise
    return patches


def apply_patches(
    session: Session, folder: Path, patches: Sequence[Patch], options: Options
) -> list[FolderOutcome]:
    """Each patch on top of the last, inside `folder`, up to the first that does not fit."""
    idle = [p for p in patches if not p.without(excluded(p.paths(), options.exclude)).paths()]
    idle = idle if len(idle) < len(patches) else []
    patches = [patch for patch in patches if patch not in idle]
    stack = _Stack(session, folder, patches, options)
    outcomes = [FolderOutcome(p.name, FolderChange.SKIPPED, "all of it is excluded") for p in idle]
    for position, patch in enumerate(patches):
        outcomes.append(stack.add(patch))
        if outcomes[-1].stuck:
            if stack.was_applied_by_other_means():
                return [FolderOutcome(p.name, FolderChange.ALREADY, _FOUND) for p in patches]
            later = patches[position + 1 :]
            blocked = (FolderOutcome(p.name, FixState.BLOCKED, f"by {patch.name}") for p in later)
            return [*outcomes, *blocked]
    return outcomes


class _Stack:
    def __init__(
        self, session: Session, folder: Path, patches: Sequence[Patch], options: Options
    ) -> None:
        self._session, self._folder, self._options = session, folder, options
        self._patches = patches
        self._prefix = prefix_of(folder, session.root)
        self._tree = SubTree(session.tree, self._prefix)
        self._unclaimed = list(session.layers)
        self._digests = set(map(self._digest, patches))
        here = session.patch_layers(self._prefix)
        self._others = [layer for layer in here if layer.digest not in self._digests]
        self._queue = PatchQueue([], fuzz=options.fuzz)
        self._base_changes: dict[str, File | None] = {}
        self._base = None
        if base := options.base:
            # The folder may be a package, and the base the folder above its counterpart.
            if (base / folder.name).is_dir() and (folder / "__init__.py").is_file():
                base = base if (base / "__init__.py").is_file() else base / folder.name
            self._base = Overlay(FolderTree(base), self._base_changes)

    def _strip(self, patch: Patch) -> int | None:
        return patch.strip if self._options.strip is None else self._options.strip

    def _digest(self, patch: Patch) -> str:
        return of_data(patch.sha256, self._prefix, self._strip(patch), self._options.exclude)

    def add(self, patch: Patch) -> FolderOutcome:
        layer = FolderLayer(patch.name, self._digest(patch), source=source_of(patch))
        earlier = next((x for x in self._unclaimed if x.digest == layer.digest), None)
        if earlier:
            self._unclaimed.remove(earlier)
        try:
            if earlier and self._holds(earlier):
                if self._base:
                    self._base_changes.update(self._on_base(patch, self._base)[0])
                return FolderOutcome(patch.name, FolderChange.ALREADY)
            if old := self._old_version(patch, layer):
                detail = (
                    f"{patch.name}: An earlier version of this patch is applied, from {old.name}. "
                    "Run this again with --sync to take that off first. If they are two patches, "
                    "give them different names."
                )
                return FolderOutcome(patch.name, FixState.CONFLICT, detail, stuck=True)
            # What an installer left of the layer comes off, so that all of it can go on again.
            remains = [x for x in self._session.layers if x.digest == layer.digest and not x.whole]
            with self._session.without(remains):
                base = self._base
                changes, outcome = self._merged(patch, base) if base else self._exact(patch)
                changes = {self._prefix + path: file for path, file in changes.items()}
                changed = self._session.push(layer, changes)
        except Conflict as conflict:
            detail = self._explained(conflict)
            return FolderOutcome(patch.name, FixState.CONFLICT, detail, stuck=True)
        return outcome if changed or outcome.stuck else replace(outcome, state=FolderChange.ALREADY)

    def _old_version(self, patch: Patch, layer: FolderLayer) -> FolderLayer | None:
        if not self._others:
            return None
        located = self._located(patch, self._tree)[0]
        undone = undo_patch(located, self._tree) or {}
        before = {self._prefix + path: file_digest(file) for path, file in undone.items()}
        paths = [self._prefix + path for path in located.paths()]
        hunks = (replace(file, hunks=(hunk,)) for file in located.files() for hunk in file.hunks)
        is_partly_there = any(is_applied(located.with_only(each), self._tree) for each in hunks)
        for old in self._others:
            has_same_effect = before == {path: change.before for path, change in old.files.items()}
            if not has_same_effect and may_be_revised(
                old, layer, paths, is_partly_there=is_partly_there
            ):
                return old
        return None

    def _holds(self, layer: FolderLayer) -> bool:
        """Whether the state alone shows that the layer is still in effect."""
        session = self._session
        if not layer.whole or not layer.files.keys().isdisjoint(session.edited):
            return False
        undone = all(file_digest(session.disk.read(p)) == c.before for p, c in layer.files.items())
        overlying = (x for x in self._unclaimed if not layer.files.keys().isdisjoint(x.files))
        return not undone or all(other.digest in self._digests for other in overlying)

    def _located(self, patch: Patch, tree: Tree) -> tuple[Patch, tuple[str, ...]]:
        left_out = excluded((file.path for file in patch.files()), self._options.exclude)
        patch = patch.without(left_out)
        if not patch.paths():
            raise BackpatchError(f"--exclude leaves nothing of {patch.name}.")
        if (strip := self._strip(patch)) is None:
            return locate(patch, tree, self._folder.name), left_out
        return strip_paths(patch, strip, tree), left_out

    def _exact(self, patch: Patch) -> tuple[Changes, FolderOutcome]:
        patch, left_out = self._located(patch, self._tree)
        top = patch.paths()[0][: patch.paths()[0].find("/") + 1]  # others may vendor the file
        if is_applied(patch, self._tree) and not is_only_moved(patch, SubTree(self._tree, top)):
            return {}, FolderOutcome(patch.name, FolderChange.ALREADY, _FOUND, left_out=left_out)
        queue = self._queue
        queue.earlier = [SubTree(tree, self._prefix) for tree in self._session.earlier_trees()]
        changes = queue.apply(patch, self._tree)
        outcome = FolderOutcome(patch.name, FolderChange.APPLIED, self._doubt(patch, changes))
        return changes, replace(outcome, left_out=left_out, remarks=tuple(queue.remarks))

    def _doubt(self, patch: Patch, changes: Changes) -> str:
        """A patch that lost whole hunks still applies. Only its ids show the loss."""
        times = Counter(file.path for file in patch.files())
        for file in patch.files():
            old, new = self._tree.read(file.path), changes.get(file.path)
            if times[file.path] > 1 or not (old and new and has_id(old.data, file.old_id)):
                continue
            if not has_id(new.data, file.new_id):
                return (
                    f"but {file.path} is not the file that its index line promises. "
                    "Unless the patch was edited by hand, it is cut short"
                )
        return ""

    def _on_base(self, patch: Patch, base: Tree) -> tuple[Changes, tuple[str, ...]]:
        patch, left_out = self._located(patch, base)
        try:
            return apply_patch(patch, base), left_out
        except Conflict as conflict:
            raise BackpatchError(
                f"{conflict}\nThe patch does not fit {self._options.base}. --base must name the "
                "files that it was written against, as they were before it."
            ) from None

    def _merged(self, patch: Patch, base: Tree) -> tuple[Changes, FolderOutcome]:
        from ...merge import merge

        changes, left_out = self._on_base(patch, base)
        result = merge(base, changes, self._tree)
        self._base_changes.update(changes)
        outcome = FolderOutcome(
            patch.name, FolderChange.APPLIED, left_out=left_out, placements=result.placements
        )
        if result.clean:
            return result.changes, outcome
        detail = f"{patch.name}: {len(result.conflicts)} of {len(result.placements)} hunks conflict"
        return {}, replace(outcome, state=FixState.CONFLICT, detail=detail, stuck=True)

    def was_applied_by_other_means(self) -> bool:
        """Whether the whole stack is there, though later patches hide what earlier ones did."""
        if len(self._patches) == 1 or self._base or self._session.changes():
            return False
        try:
            located = [self._located(patch, self._tree)[0] for patch in self._patches]
            commits = tuple(commit for patch in located for commit in patch.commits)
            return is_applied(Patch("", commits), self._tree)
        except BackpatchError:
            return False

    def _explained(self, conflict: Conflict) -> str:
        if self._prefix + conflict.path in self._session.edited:
            advice = "The file has been edited since backpatch patched it."
        elif self._tree.read(conflict.path) is None and (
            source := editable_source(self._session.root, conflict.path)
        ):
            advice = (
                "Its project is an editable install. Patch its source folder: "
                f"`backpatch apply {quote(str(source))} --patch {quote(conflict.patch)}`."
            )
        elif self._tree.read(conflict.path) is None:
            advice = (
                f"If the folder is right and has no use for it, add --exclude '{conflict.path}'."
            )
        else:
            advice = (
                "If the patch was written against other files, name them with --base to merge it. "
                "--fuzz ignores outer context, as GNU patch does."
            )
        return f"{conflict}\n{advice}"
