"""Change a folder's files all or nothing.

New files are staged in `.backpatch/work/`, beside links to the files that they replace. Then a
journal lists them, each is renamed into place, and the journal is deleted: that is the commit.
While a journal exists, the work is unfinished, and it is undone by renames, which need no space.
"""

from __future__ import annotations

import json
import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import BackpatchError
from ..tree import Changes, File, path_problem
from .bytecode import remove_bytecode
from .digests import file_digest
from .folder_tree import STATE_FOLDER, FolderTree
from .leftovers import locked

FORMAT = 1
_WORK = f"{STATE_FOLDER}/work"
_JOURNAL = f"{_WORK}/journal.json"


class _Replacement(NamedTuple):
    number: int
    path: str
    before: str
    after: str

    @property
    def old(self) -> str:
        return f"{_WORK}/{self.number}.old"

    @property
    def new(self) -> str:
        return f"{_WORK}/{self.number}.new"


@contextmanager
def held(root: Path) -> Iterator[None]:
    """Hold the folder for writing, once a killed run's work is undone."""
    with locked(root):
        recover(root)
        yield


def write(root: Path, changes: Changes, modes: Mapping[str, int]) -> None:
    """Make `changes`. A file keeps its permissions unless `modes` gives others."""
    tree = FolderTree(root)
    # Deletions go first, as a file may take the name of a folder, or a folder that of a file.
    paths = sorted(changes, key=lambda path: changes[path] is not None)
    entries = [
        _Replacement(n, p, file_digest(tree.read(p)), file_digest(changes[p]))
        for n, p in enumerate(paths)
    ]
    path = STATE_FOLDER
    try:
        (root / _WORK).mkdir(parents=True)
        for entry in entries:
            path = entry.path
            _stage(root, entry, changes[path], modes.get(path))
        path = _JOURNAL
        listing = json.dumps({"format": FORMAT, "files": [entry[1:] for entry in entries]})
        _create(root / f"{_JOURNAL}.new", File(listing.encode()), None, None)
        os.replace(root / f"{_JOURNAL}.new", root / _JOURNAL)
        _sync_folders(root, [_JOURNAL])
        for entry in entries:
            path = entry.path
            _put(root, path, entry.new if entry.after else None)
        _sync_folders(root, paths)
        os.unlink(root / _JOURNAL)
    except BaseException as error:
        recover(root)
        if isinstance(error, OSError):
            raise BackpatchError(
                f"cannot write {root / path}: {error.strerror}. Nothing was changed."
            ) from None
        raise
    _tidy(root)


def is_interrupted(root: Path) -> bool:
    return FolderTree(root).read(_JOURNAL) is not None


def undo_interrupted(root: Path) -> None:
    """Call this before reading files that are written through a journal in `root`."""
    state = root / STATE_FOLDER
    if (root / _WORK).exists() or (state.is_dir() and not any(state.iterdir())):
        with locked(root):
            recover(root)


def undoing(root: Path) -> dict[str, File | None]:
    """The changes that `recover` would make."""
    tree = FolderTree(root)
    return {entry.path: tree.read(entry.old) for entry in _done(root)}


def recover(root: Path) -> None:
    """Undo unfinished work. A file that someone has changed since is left as it is."""
    if is_interrupted(root):
        done = _done(root)
        for entry in reversed(done):
            _put(root, entry.path, entry.old if entry.before else None)
        for entry in _entries(root):
            if not entry.before:  # its folder may have been made, and the file not yet
                _prune(root, entry.path)
        _sync_folders(root, [entry.path for entry in done])
        os.unlink(root / _JOURNAL)
    _tidy(root)


@contextmanager
def document(data: bytes, path: Path) -> Iterator[dict[str, Any]]:
    """One of the state folder's JSON files. A mistake in reading it names the file."""
    try:
        fields = json.loads(data)
        if fields["format"] != FORMAT:
            raise BackpatchError(
                f"{path} has format {fields['format']}, and this backpatch reads format {FORMAT}. "
                "Upgrade backpatch."
            )
        yield fields
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise BackpatchError(
            f"{path} is damaged ({error}). Reinstall what was patched, then delete its folder."
        ) from None


def _entries(root: Path) -> list[_Replacement]:
    journal = FolderTree(root).read(_JOURNAL)
    if journal is None:
        return []
    with document(journal.data, root / _JOURNAL) as fields:
        entries = [_Replacement(number, *row) for number, row in enumerate(fields["files"])]
        for entry in entries:
            if problem := path_problem(entry.path.removeprefix(f"{STATE_FOLDER}/")):
                raise ValueError(f"{entry.path!r} {problem}")
        return entries


def _done(root: Path) -> list[_Replacement]:
    tree = FolderTree(root)
    return [
        entry
        for entry in _entries(root)
        if file_digest(tree.read(entry.path)) == entry.after
        and (not entry.before or tree.read(entry.old) is not None)
    ]


def _stage(root: Path, entry: _Replacement, file: File | None, mode: int | None) -> None:
    target = root / entry.path
    old = target.stat() if entry.before else None
    if old:
        try:
            os.link(target, root / entry.old)
        except OSError:  # not every file system or owner allows links
            _create(root / entry.old, File(target.read_bytes()), old.st_mode, old)
    if file is None:
        return
    if mode is None and old:
        mode = old.st_mode
        if file.executable != bool(mode & stat.S_IXUSR):
            mode = mode | (mode & 0o444) >> 2 if file.executable else mode & ~0o111
    _create(root / entry.new, file, mode, old)


def _create(path: Path, file: File, mode: int | None, owner: os.stat_result | None) -> None:
    opener = partial(os.open, mode=0o777 if file.executable else 0o666)
    with open(path, "xb", opener=opener) as stream:
        if owner and os.name == "posix":
            with suppress(OSError):  # only root may give a file away
                os.fchown(stream.fileno(), owner.st_uid, owner.st_gid)
        if mode is not None:
            os.chmod(path, stat.S_IMODE(mode))
        stream.write(file.data)
        stream.flush()
        os.fsync(stream.fileno())


def _put(root: Path, path: str, source: str | None) -> None:
    """Rename `source` to `path`, or with no source delete `path`."""
    target = root / path
    # Before, in case this process dies next; after, in case another imported it in between.
    remove_bytecode(target)
    if source:
        target.parent.mkdir(parents=True, exist_ok=True)
        (root / source).replace(target)
    else:
        target.unlink()
    remove_bytecode(target)
    if not source:
        _prune(root, path)


def _prune(root: Path, path: str) -> None:
    """Remove the empty folders above `path`: Python would import them as packages."""
    for parent in list(Path(path).parents)[:-1]:
        try:
            os.rmdir(root / parent)
        except FileNotFoundError:
            continue
        except OSError:
            return


def _sync_folders(root: Path, paths: Iterable[str]) -> None:
    for folder in {parent for path in paths for parent in Path(path).parents}:
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            descriptor = os.open(root / folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def _tidy(root: Path) -> None:
    shutil.rmtree(root / _WORK, ignore_errors=True)
    with suppress(OSError):
        os.rmdir(root / STATE_FOLDER)
