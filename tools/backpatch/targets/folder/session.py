"""One command's work on a folder: layers go on and come off in memory, then all is written."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ..._util import journal
from ..._util.digests import file_digest
from ..._util.folder_tree import STATE_FOLDER, FolderTree
from ..._util.leftovers import locked
from ..._util.words import Note, silent
from ...diff import Conflict, Message, apply_patch, format_patch, parse_patch, strip_paths
from ...errors import BackpatchError, Finding
from ...tree import Changes, File, MemoryTree, Overlay, Tree, net_changes, path_problem
from .records import Records, updated_record
from .state import (
    STATE_FILE,
    Change,
    FolderLayer,
    FolderState,
    format_state,
    read_state,
    same_bytes,
    saved_path,
)


@dataclass(frozen=True)
class Inspection:
    layers: tuple[FolderLayer, ...]  # without the files that have been reinstalled or removed since
    edited: tuple[str, ...]  # patched files that someone has changed since
    interrupted: bool  # a run was killed: the files are half changed until the next one


def inspect_folder(root: Path) -> Inspection:
    """What backpatch has applied in `root`, and what has become of it. Writes nothing."""
    with open_session(root, read_only=True, note=silent) as session:
        return Inspection(tuple(session.layers), session.edited, journal.is_interrupted(root))


@contextmanager
def open_session(root: Path, read_only: bool, note: Note) -> Iterator[Session]:
    with locked(root, shared=read_only, on_wait=note):
        if journal.is_interrupted(root):
            verb = "A real run first undoes" if read_only else "Undoing"
            note(f"{verb} the work of a run that was interrupted in {root}")
        if not read_only:
            journal.recover(root)
        yield Session(root, Overlay(FolderTree(root), journal.undoing(root)))


class Session:
    """`tree` is the folder as the layers now leave it, and `disk` is how it was found."""

    def __init__(self, root: Path, disk: Tree) -> None:
        self.root, self.disk = root, disk
        self._changes: dict[str, File | None] = {}
        self.tree = Overlay(disk, self._changes)
        self._found = read_state(disk, root)
        self._records = Records(root, disk)
        self._saved: dict[str, File] = {}
        self._modes: dict[str, int | None] = {}
        self._owners: dict[str, str] = {}
        self.layers, self.edited, self.released = self._reconciled()

    def _reconciled(self) -> tuple[list[FolderLayer], tuple[str, ...], tuple[str, ...]]:
        """The layers that still hold, the files edited since, and those no longer ours."""
        history: dict[str, list[Change]] = {}
        for layer in self._found.layers:
            for path, change in layer.files.items():
                history.setdefault(path, []).append(change)
        edited, released = [], set()
        for path, changes in history.items():
            file, last = self.disk.read(path), changes[-1]
            now = file_digest(file)
            if last.record and not (self.root / last.record).parent.is_dir():
                released.add(path)  # another release has been installed, or none
            elif now == last.after:
                continue
            elif file is None or now == changes[0].before:
                released.add(path)
            elif same_bytes(now, last.after):
                continue
            elif self._records.vouches_for(path, file):
                released.add(path)
            else:
                edited.append(path)
        layers = []
        for layer in self._found.layers:
            files = {path: change for path, change in layer.files.items() if path not in released}
            if files:
                whole = layer.whole and len(files) == len(layer.files)
                layers.append(replace(layer, files=files, whole=whole))
        return layers, tuple(edited), tuple(sorted(released))

    def push(self, layer: FolderLayer, changes: Changes) -> Changes:
        """Put `changes` on top, and return those that change anything."""
        changes, files = net_changes(self.tree, changes), {}
        for path, file in changes.items():
            if problem := path_problem(path) or (path in self._records and "is the installer's"):
                raise BackpatchError(f"{layer.name}: {path!r} {problem}, so it is refused")
            old = self.tree.read(path)
            if old:
                self._saved[file_digest(old)] = old
            files[path] = Change(
                file_digest(old), file_digest(file), self._owner(path), self._mode(path, old)
            )
        # A new file outside every package goes to the distribution that the rest belongs to.
        owners = {change.record for change in files.values()} - {""}
        for path, change in files.items():
            if len(owners) == 1 and not change.record and not change.before:
                files[path] = replace(change, record=min(owners))
            self._owners[path] = files[path].record
        if files:
            self.layers.append(replace(layer, files=files))
        self._changes.update(changes)
        return changes

    @contextmanager
    def without(self, unwanted: Collection[FolderLayer], force: bool = False) -> Iterator[None]:
        """Take layers off. Others that lay on their files are put back when the block ends."""
        paths: set[str] = set()
        lifted = []
        for layer in self.layers:
            if layer in unwanted or not paths.isdisjoint(layer.files):
                lifted.append(layer)
                paths.update(layer.files)
        kept, edited = [], []
        for layer in reversed(lifted):
            after = {path: self.tree.read(path) for path in layer.files}
            edited += [
                p for p in after if not same_bytes(file_digest(after[p]), layer.files[p].after)
            ]
            before = {path: self.file_before(path, change) for path, change in layer.files.items()}
            self._changes.update(before)
            self._modes.update((path, change.mode) for path, change in layer.files.items())
            self._owners.update((path, change.record) for path, change in layer.files.items())
            if layer not in unwanted:
                kept.append((layer, before, after))
        if edited and not force:
            listed = "".join(f"\n  {self.root / path}" for path in sorted(set(edited)))
            raise Finding(
                f"Nothing was changed, as these files have been edited since they were patched:"
                f"{listed}\nSave the edits elsewhere, then run `backpatch revert --force`."
            )
        self.layers = [layer for layer in self.layers if layer not in lifted]
        yield
        for layer, before, after in reversed(kept):
            self.push(layer, self._replayed(layer, before, after))

    def patch_layers(self, prefix: str) -> list[FolderLayer]:
        """The applied patch files that changed something under `prefix`."""
        return [layer for layer in self.layers if layer.digest and layer.has_files_under(prefix)]

    def earlier_trees(self) -> list[Tree]:
        """The folder as it was before each layer, the lowest first."""
        return [_Before(self, self.layers[at:]) for at in range(len(self.layers))]

    def _replayed(self, layer: FolderLayer, before: Changes, after: Changes) -> Changes:
        if not net_changes(self.tree, before):
            return after
        text = format_patch(Message(), Overlay(MemoryTree({}), before), after)
        try:
            return apply_patch(strip_paths(parse_patch(text, layer.name)), self.tree)
        except Conflict as conflict:
            raise Finding(
                f"{conflict}\n{layer.name} was applied later, and no longer fits, so nothing was "
                f"changed. Run `backpatch revert {self.root}`, then apply what you need."
            ) from None

    def file_before(self, path: str, change: Change) -> File | None:
        if not change.before:
            return None
        file = self._saved.get(change.before) or self.disk.read(saved_path(change.before))
        if file is None or not same_bytes(file_digest(file), change.before):
            raise BackpatchError(
                f"{self.root / saved_path(change.before)}, the saved copy of {path}, is missing or "
                "damaged. Reinstall the project to get its stock files back."
            )
        return File(file.data, change.before.endswith("+x"))

    def _owner(self, path: str) -> str:
        return self._owners.get(path) or self._records.owner(path, self.disk.read(path) is not None)

    def _mode(self, path: str, file: File | None) -> int | None:
        """The permissions that `file` had at `path`, where they are known."""
        mode = self._modes.get(path)
        if mode is None and (self.root / path).is_file():
            mode = (self.root / path).stat().st_mode & 0o777
        return mode if file and mode and bool(mode & 0o100) == file.executable else None

    def changes(self) -> dict[str, File | None]:
        return net_changes(self.disk, self._changes)

    def commit(self) -> None:
        """Write the files, their RECORDs and the state as one transaction."""
        changes = self.changes()
        found = self._found.layers
        if not changes and len(found) == len(self.layers) and all(x in found for x in self.layers):
            return
        modes = {}
        for path, file in changes.items():
            # A file keeps the permissions that it has, unless it comes back or its run bit does.
            current, mode = self.disk.read(path), self._mode(path, file)
            if file and mode and (current is None or current.executable != file.executable):
                modes[path] = mode
        rewritten, records = self._rewritten_records()
        state = FolderState(tuple(self.layers), records)
        own: dict[str, File | None] = dict.fromkeys(map(saved_path, self._found.saved()))
        for saved, change in state.saved().items():
            own.pop(saved_path(saved), None)
            if saved in self._saved:
                own[saved_path(saved)] = File(self._saved[saved].data)
                modes[saved_path(saved)] = (change.mode or 0o644) & 0o666
        own[f"{STATE_FOLDER}/.gitignore"] = File(b"*\n") if state.layers else None
        own[STATE_FILE] = File(format_state(state)) if state.layers else None
        journal.write(self.root, net_changes(self.disk, {**changes, **rewritten, **own}), modes)

    def _rewritten_records(self) -> tuple[dict[str, File], dict[str, Change]]:
        """The new RECORD files, and the state's entries for them."""
        in_use = {change.record for layer in self.layers for change in layer.files.values()}
        entries = {path: entry for path, entry in self._found.records.items() if path in in_use}
        # Even a file that ends as it was found may need its row: a reinstall drops ours.
        files, changes = {}, self._changes
        for path in sorted({self._owners[changed] for changed in changes} - {""}):
            current, entry = self.disk.read(path), self._found.records.get(path)
            if current is None:
                continue
            owned = {p: file for p, file in changes.items() if self._owners[p] == path}
            files[path] = updated_record(current, owned)
            untouched = entry is not None and entry.after == file_digest(current)
            if entry and untouched and path not in in_use:
                files[path] = self.file_before(path, entry) or files[path]
            elif entry and untouched:
                entries[path] = replace(entry, after=file_digest(files[path]))
            elif path in in_use and not self._is_patched(path):
                self._saved[file_digest(current)] = current
                entries[path] = Change(file_digest(current), file_digest(files[path]))
            else:  # an installer rewrote it, so from here on only its rows are put right
                entries.pop(path, None)
        return files, entries

    def _is_patched(self, record: str) -> bool:
        """Whether a RECORD, as it was found, has a row that we wrote."""
        return any(
            (file := self.disk.read(path))
            and file_digest(file) == change.after
            and self._records.vouches_for(path, file)
            for layer in self._found.layers
            for path, change in layer.files.items()
            if change.record == record and path not in self.released
        )


@dataclass(frozen=True)
class _Before:
    """The session's tree without these, its top layers."""

    session: Session
    layers: list[FolderLayer]

    def read(self, path: str) -> File | None:
        change = next((layer.files[path] for layer in self.layers if path in layer.files), None)
        return self.session.file_before(path, change) if change else self.session.tree.read(path)

    def paths(self) -> Iterator[str]:
        changed = (path for layer in self.layers for path in layer.files)
        return filter(self.read, {*self.session.tree.paths(), *changed})
