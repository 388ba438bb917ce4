"""What a merge returns: the target's new files, and an account of every hunk."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Literal

from ..tree import Changes

Status = Literal["placed", "upstream", "conflict"]


@dataclass(frozen=True)
class Placement:
    """What became of one hunk."""

    path: str  # in the target
    line: int  # in the target before the merge, from 1; 0 means the whole file
    status: Status
    detail: str  # how it was placed, or why it was not
    base_path: str
    base_line: int

    def __str__(self) -> str:
        where = f"{self.path}:{self.line}" if self.line else self.path
        return f"{where}: {self.status}: {self.detail}"

    def to_json(self) -> dict[str, object]:
        return asdict(self)


@dataclass(frozen=True)
class MergeResult:
    """`changes` are for the target. Where a hunk conflicts, its file holds git's markers."""

    changes: Changes
    placements: tuple[Placement, ...]

    @property
    def conflicts(self) -> tuple[Placement, ...]:
        return tuple(each for each in self.placements if each.status == "conflict")

    @property
    def clean(self) -> bool:
        return not self.conflicts

    @property
    def upstream(self) -> bool:
        """Whether the target already had all of the patch."""
        return all(each.status == "upstream" for each in self.placements)
