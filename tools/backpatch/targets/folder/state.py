"""What backpatch has done to a folder: `.backpatch/state.json`, and the files that it replaced."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..._util.folder_tree import STATE_FOLDER
from ..._util.journal import FORMAT, document
from ...tree import Tree, path_problem

STATE_FILE = f"{STATE_FOLDER}/state.json"


def same_bytes(first: str, second: str) -> bool:
    return first.removesuffix("+x") == second.removesuffix("+x")


def saved_path(file_stamp: str) -> str:
    return f"{STATE_FOLDER}/saved/{file_stamp}"


@dataclass(frozen=True)
class Change:
    before: str  # stamps
    after: str
    record: str = ""  # the RECORD of the distribution that owns the file
    mode: int | None = None  # the permissions before


@dataclass(frozen=True)
class FolderLayer:
    """A project's series, or one `--patch` file. Each lies on top of those before it."""

    name: str
    digest: str = ""  # of a patch file and its options
    project: str = ""  # this and the next three describe a series
    release: str = ""
    revision: int = 0
    fixes: tuple[str, ...] = ()
    files: Mapping[str, Change] = field(default_factory=dict)
    whole: bool = True  # False once some of its files have been reinstalled or removed
    source: str = ""  # a patch file's absolute path

    def has_files_under(self, prefix: str) -> bool:
        return any(path.startswith(prefix) for path in self.files)


@dataclass(frozen=True)
class FolderState:
    layers: tuple[FolderLayer, ...] = ()
    records: Mapping[str, Change] = field(default_factory=dict)  # each RECORD that was rewritten

    def saved(self) -> dict[str, Change]:
        """The changes whose earlier file is kept, by that file's stamp."""
        groups = (self.records, *(layer.files for layer in self.layers))
        return {change.before: change for g in groups for change in g.values() if change.before}


def format_state(state: FolderState) -> bytes:
    return json.dumps({"format": FORMAT, **asdict(state)}, indent=1).encode() + b"\n"


def read_state(tree: Tree, root: Path) -> FolderState:
    file = tree.read(STATE_FILE)
    if file is None:
        return FolderState()
    with document(file.data, root / STATE_FILE) as fields:
        layers = (
            FolderLayer(
                **{**layer, "fixes": tuple(layer["fixes"]), "files": _changes(layer["files"])}
            )
            for layer in fields["layers"]
        )
        return FolderState(tuple(layers), _changes(fields["records"]))


def _changes(fields: dict[str, Any]) -> dict[str, Change]:
    changes = {path: Change(**change) for path, change in fields.items()}
    for path, change in changes.items():
        if problem := path_problem(path) or (change.record and path_problem(change.record)):
            raise ValueError(f"{path!r} {problem}")
        if not all(
            re.fullmatch(r"([0-9a-f]{64}(\+x)?)?", s) for s in (change.before, change.after)
        ):
            raise ValueError(f"a digest of {path!r} is malformed")
        if change.mode is not None and change.mode not in range(0o1000):
            raise ValueError(f"the mode of {path!r} is malformed")
    return changes
