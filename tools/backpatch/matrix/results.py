"""What a matrix run found, as values that go to JSON and back."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from enum import Enum
from typing import Any

from .._util import digests

FORMAT = 1


class RunOutcome(str, Enum):
    GREEN = "green"
    RED = "red"
    SKIPPED = "skipped"
    ERROR = "error"
    NO_BUILD = "no build"  # the patches don't apply, or the patched source doesn't build
    NOT_NEEDED = "not needed"  # the patches change nothing in this release


class ProbeVerdict(str, Enum):
    PROVED = "proved"
    UPSTREAM = "upstream"
    PARTIAL = "partial"
    FAILED = "failed"
    ERROR = "error"
    SKIPPED = "skipped"
    NO_PROBE = "no probe"


@dataclass(frozen=True)
class Failure:
    test: str
    message: str
    is_symptom: bool


@dataclass(frozen=True)
class Run:
    """One probe on one build."""

    outcome: RunOutcome
    reason: str = ""
    passed: int = 0
    failures: tuple[Failure, ...] = ()
    covered: tuple[str, ...] = ()  # the configurations whose tests all passed
    seconds: float = 0
    log: str = ""  # where the whole log is kept
    log_tail: str = ""
    file: str = ""  # the wheel or sdist
    sha256: str = ""
    cached: bool = False

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Run:
        typed = {
            "outcome": RunOutcome(data["outcome"]),
            "failures": tuple(Failure(**failure) for failure in data["failures"]),
            "covered": tuple(data["covered"]),
        }
        return cls(**{**data, **typed})

    @property
    def summary(self) -> str:
        if self.outcome is RunOutcome.GREEN:
            return f"{self.passed} of {self.passed} tests pass"
        if self.outcome is RunOutcome.RED:
            return f"{len(self.failures)} of {len(self.failures) + self.passed} tests fail"
        return f"{self.outcome.value}: {self.reason}"


@dataclass(frozen=True)
class Cell:
    project: str
    release: str
    fix: str
    verdict: ProbeVerdict
    reason: str = ""
    patch_file: str = ""
    patch: str = ""
    stock: Run | None = None
    patched: Run | None = None

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Cell:
        runs = {side: data[side] and Run.from_json(data[side]) for side in ("stock", "patched")}
        return cls(**{**data, **runs, "verdict": ProbeVerdict(data["verdict"])})

    @property
    def runs(self) -> dict[str, Run]:
        runs = {"stock": self.stock, "patched": self.patched}
        return {side: run for side, run in runs.items() if run}

    def is_finding(self, strict: bool) -> bool:
        unproved = self.verdict in (ProbeVerdict.SKIPPED, ProbeVerdict.NO_PROBE)
        return self.verdict in (ProbeVerdict.FAILED, ProbeVerdict.ERROR) or (strict and unproved)


@dataclass(frozen=True)
class FixNote:
    """What a reader must know to weigh a fix's cells."""

    project: str
    id: str
    symptom: str
    device: str
    real: str
    stood_in: str

    def label(self, verdict: ProbeVerdict) -> str:
        on_device = verdict is ProbeVerdict.PROVED and self.device
        return f"proved on {self.device}" if on_device else verdict.value

    @property
    def scope(self) -> str:
        where = f"Ran on a {self.device} only. " if self.device else ""
        real = self.real or "The unpacked wheel's own code."
        return f"{where}For real: {real} Stood in for: {self.stood_in or 'nothing is declared.'}"


@dataclass(frozen=True)
class MatrixReport:
    fixes: tuple[FixNote, ...]
    cells: tuple[Cell, ...]
    matrix: str  # a digest of the whole matrix, the same in each of its shards
    shard: tuple[int, int] = (1, 1)

    def to_json(self) -> dict[str, Any]:
        data = {"format": FORMAT, "summary": self.summary, **asdict(self)}
        return {**data, "digest": digests.of_data(data)}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> MatrixReport:
        if data["format"] != FORMAT:
            raise ValueError(f"its format is {data['format']}, not {FORMAT}")
        if data["digest"] != digests.of_data({key: data[key] for key in data if key != "digest"}):
            raise ValueError("it has been changed or damaged since")
        index, count = data["shard"]
        return cls(
            tuple(FixNote(**fix) for fix in data["fixes"]),
            tuple(map(Cell.from_json, data["cells"])),
            data["matrix"],
            (int(index), int(count)),
        )

    @property
    def summary(self) -> str:
        counts = Counter(self.label(cell) for cell in sorted(self.cells, key=_verdict_order))
        return ", ".join(f"{count} {label}" for label, count in counts.items()) or "no cells"

    def note(self, cell: Cell) -> FixNote:
        return next(f for f in self.fixes if (f.project, f.id) == (cell.project, cell.fix))

    def label(self, cell: Cell) -> str:
        return self.note(cell).label(cell.verdict)

    def grids(self) -> dict[str, tuple[list[str], dict[str, dict[str, Cell]]]]:
        """For each project, its fixes and its cells by release and fix."""
        grids: dict[str, tuple[list[str], dict[str, dict[str, Cell]]]] = {}
        for cell in self.cells:
            fixes = [fix.id for fix in self.fixes if fix.project == cell.project]
            _, rows = grids.setdefault(cell.project, (fixes, {}))
            rows.setdefault(cell.release, {})[cell.fix] = cell
        return grids


def _verdict_order(cell: Cell) -> int:
    return list(ProbeVerdict).index(cell.verdict)
