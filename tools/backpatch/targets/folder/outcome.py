"""What became of a folder, and of each fix or patch file in it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..._util.words import Word

if TYPE_CHECKING:
    from ...merge import Placement
    from ...planning.states import FixState
    from .session import Session


class FolderChange(Word):
    """What a command did about a fix or a patch. Where it did nothing, a FixState says why."""

    APPLIED = "applied"
    ALREADY = "already applied"
    UPDATED = "updated"
    REMOVED = "removed"
    REVERTED = "reverted"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class FolderOutcome:
    name: str
    state: FolderChange | FixState
    detail: str = ""
    release: str = ""  # "vllm 0.10.2", for a fix of a series
    stuck: bool = False  # it is needed and does not go in, so nothing is written
    left_out: tuple[str, ...] = ()
    placements: tuple[Placement, ...] = ()
    remarks: tuple[str, ...] = ()

    def to_json(self) -> dict[str, object]:
        return {
            "name": self.name,
            "release": self.release or None,
            "state": self.state,
            "detail": self.detail,
            "left_out": self.left_out,
            "placements": [placement.to_json() for placement in self.placements],
            "remarks": self.remarks,
        }


@dataclass(frozen=True)
class FolderReport:
    folder: Path
    outcomes: Sequence[FolderOutcome]
    files: dict[str, str]  # path -> added, changed or deleted

    @classmethod
    def of(cls, session: Session, outcomes: Sequence[FolderOutcome]) -> FolderReport:
        files = {
            path: "deleted" if file is None else "changed" if session.disk.read(path) else "added"
            for path, file in session.changes().items()
        }
        return cls(session.root, outcomes, {} if any(o.stuck for o in outcomes) else files)

    @property
    def stuck(self) -> list[FolderOutcome]:
        return [outcome for outcome in self.outcomes if outcome.stuck]
