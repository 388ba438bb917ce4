"""The Tree of a git commit, and the git tree that changes turn it into."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from ...errors import Finding
from ...tree import Changes, File
from .repository import Repository

_FOLDER, _EXECUTABLE = b"40000", b"100755"
_SPECIAL = {b"120000": "a symbolic link", b"160000": "a submodule"}
_ENTRY = re.compile(rb"0*([0-7]+) ([^\0]+)\0(.{20})", re.DOTALL)


class _TreeItem(NamedTuple):
    mode: bytes
    id: str


class CommitTree:
    """A commit's regular files. Links and submodules are carried along, and never entered."""

    def __init__(self, repository: Repository, commit: str) -> None:
        self._repository = repository
        self._root = _TreeItem(_FOLDER, repository.read(commit).split(maxsplit=2)[1].decode())
        self._listings: dict[str, dict[str, _TreeItem]] = {}

    def read(self, path: str) -> File | None:
        entry = self._find(path)
        if entry is None or entry.mode == _FOLDER:
            return None
        return File(self._repository.read(entry.id), entry.mode == _EXECUTABLE)

    def paths(self) -> Iterator[str]:
        pending = [("", self._root)]
        while pending:
            prefix, folder = pending.pop()
            for name, entry in self._listing(folder).items():
                if entry.mode == _FOLDER:
                    pending.append((f"{prefix}{name}/", entry))
                elif entry.mode not in _SPECIAL:
                    yield prefix + name

    def has(self, path: str) -> bool:
        """Whether anything is at `path`, be it a file, a folder or a link."""
        try:
            return self._find(path) is not None
        except Finding:
            return True

    def changed(self, changes: Changes) -> str:
        """The id of the git tree with `changes` made. Its objects are added, not saved."""
        return self._rebuilt(self._root, "", changes) or self._repository.add("tree", b"")

    def _find(self, path: str) -> _TreeItem | None:
        entry, parts = self._root, path.split("/")
        for depth, part in enumerate(parts, 1):
            inside = self._listing(entry).get(part)
            if inside is None:
                return None
            entry = inside
            if entry.mode in _SPECIAL:
                raise Finding(
                    f"{'/'.join(parts[:depth])} is {_SPECIAL[entry.mode]} in git, and backpatch "
                    "changes only the repository's own regular files."
                )
        return entry

    def _listing(self, folder: _TreeItem | None) -> dict[str, _TreeItem]:
        if folder is None or folder.mode != _FOLDER:
            return {}
        if folder.id not in self._listings:
            self._listings[folder.id] = {
                name.decode(errors="surrogateescape"): _TreeItem(mode, raw_id.hex())
                for mode, name, raw_id in _ENTRY.findall(self._repository.read(folder.id))
            }
        return self._listings[folder.id]

    def _rebuilt(self, folder: _TreeItem | None, prefix: str, changes: Changes) -> str | None:
        """None if nothing is left in the folder, as git keeps no empty ones."""
        before = self._listing(folder)
        own: dict[str, File | None] = {}
        nested: dict[str, dict[str, File | None]] = {}
        for path, file in changes.items():
            name, _, rest = path.partition("/")
            if rest:
                nested.setdefault(name, {})[rest] = file
            else:
                own[name] = file
        # Deletions come first, so that a file can give way to a folder and a folder to a file.
        entries = {n: e for n, e in before.items() if n not in own or e.mode == _FOLDER}
        for name, inner in nested.items():
            old = entries.pop(name, None)
            if old and old.mode != _FOLDER:
                raise Finding(f"{prefix}{name} must be a folder, and in git it is not.")
            if tree := self._rebuilt(old, f"{prefix}{name}/", inner):
                entries[name] = _TreeItem(_FOLDER, tree)
        for name, file in own.items():
            if file and name in entries:
                raise Finding(f"{prefix}{name} must be a file, and in git it is a folder.")
            if file:
                entries[name] = _TreeItem(file.git_mode, self._repository.add("blob", file.data))
        return self._repository.add("tree", _serialised(entries)) if entries else None


def _serialised(entries: dict[str, _TreeItem]) -> bytes:
    rows = {}
    for name, (mode, object_id) in entries.items():
        raw = name.encode(errors="surrogateescape")
        # Git sorts a folder as if its name ended in a slash.
        key = raw + b"/" if mode == _FOLDER else raw
        rows[key] = b"%s %s\0%s" % (mode, raw, bytes.fromhex(object_id))
    return b"".join(rows[key] for key in sorted(rows))
