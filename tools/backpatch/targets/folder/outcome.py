"""What became of one fix or one patch file."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ...merge import Placement

APPLIED = "applied"
ALREADY = "already applied"
CONFLICT = "conflict"


@dataclass(frozen=True)
class FolderOutcome:
    name: str
    state: str
    detail: str = ""
    release: str = ""  # "vllm 0.10.2", for a fix of a series
    stuck: bool = False  # it is needed and does not go in, so nothing is written
    left_out: tuple[str, ...] = ()
    placements: tuple[Placement, ...] = ()

    def to_json(self) -> dict[str, object]:
        return {
            "name": self.name,
            "release": self.release or None,
            "state": self.state,
            "detail": self.detail,
            "left_out": self.left_out,
            "placements": [placement.to_json() for placement in self.placements],
        }
