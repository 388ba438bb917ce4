"""What a pick found."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from ..merge import Placement
from .proof import PickVerdict, Proof


@dataclass(frozen=True)
class PickedFix:
    id: str
    commits: tuple[str, ...]  # each one's short id and subject
    verdict: PickVerdict | None  # None for a prerequisite, and for a fix behind a conflict
    reason: str
    patch: Path | None = None
    upstream: str = ""  # the releases that have it
    proof: Proof | None = None
    conflicts: tuple[Placement, ...] = ()
    review: tuple[str, ...] = ()  # what a person should look at


@dataclass(frozen=True)
class PickResult:
    project: str
    release: str
    fixes: tuple[PickedFix, ...]
    wheel: Path | None = None
    changed: tuple[Path, ...] = ()  # the workspace's files that were written
    depends_on: tuple[str, ...] = ()  # earlier commits that a conflict or a failure points to
    prerequisites_suffice: bool = False  # whether `depends_on` is known to settle it
    review: tuple[str, ...] = ()
    logs: Path | None = None

    @property
    def verdict(self) -> PickVerdict:
        """The worst of the picked fixes'."""
        return min((f.verdict for f in self.fixes if f.verdict), key=list(PickVerdict).index)

    @property
    def is_finding(self) -> bool:
        return self.verdict in (PickVerdict.CONFLICT, PickVerdict.FAILED)
