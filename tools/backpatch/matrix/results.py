"""What a matrix run found, as values that go to JSON and back."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from .._util import digests
from .._util.words import Word

FORMAT = 1


class Tier(Word):
    """Neither kind of evidence stands in for the other."""

    CPU = "cpu"
    GPU = "gpu"


class RunOutcome(Word):
    GREEN = "green"
    RED = "red"
    SKIPPED = "skipped"
    ERROR = "error"
    NO_BUILD = "no build"  # the patches don't apply, or the patched source doesn't build
    NOT_NEEDED = "not needed"  # the patches change nothing in this release


class ProbeVerdict(Word):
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
class Machine:
    """Where a GPU's cell ran."""

    card: str
    driver: str
    count: int = 1
    libraries: tuple[str, ...] = ()  # the name and version of each that the probe uses

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Machine:
        return cls(**{**data, "libraries": tuple(data["libraries"])})

    def __str__(self) -> str:
        return ", ".join([f"{self.count} x {self.card}", f"driver {self.driver}", *self.libraries])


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
    stood_in: tuple[str, ...] = ()  # stand-ins that the probe chose as it ran
    measured: tuple[str, ...] = ()
    partial: bool = False  # the build was made without downloading what the series' probes omit

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Run:
        typed = {
            "outcome": RunOutcome(data["outcome"]),
            "failures": tuple(Failure(**failure) for failure in data["failures"]),
            **{name: tuple(data.get(name, ())) for name in ("covered", "stood_in", "measured")},
        }
        return cls(**{**data, **typed})

    @property
    def origin(self) -> str:
        return f"{self.file} (without the files that probes omit)" if self.partial else self.file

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
    tier: Tier = Tier.CPU
    machine: Machine | None = None

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Cell:
        runs = {side: data[side] and Run.from_json(data[side]) for side in ("stock", "patched")}
        typed = {
            "verdict": ProbeVerdict(data["verdict"]),
            "tier": Tier(data.get("tier", Tier.CPU)),
            "machine": data.get("machine") and Machine.from_json(data["machine"]),
        }
        return cls(**{**data, **runs, **typed})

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
    tier: Tier = Tier.CPU

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> FixNote:
        return cls(**{**data, "tier": Tier(data.get("tier", Tier.CPU))})

    def label(self, verdict: ProbeVerdict) -> str:
        if self.tier is Tier.GPU:
            return f"{verdict.value} on GPU"
        on_device = verdict is ProbeVerdict.PROVED and self.device
        return f"proved on {self.device}" if on_device else verdict.value

    @property
    def scope(self) -> str:
        return self.scope_of(())

    def scope_of(self, cells: Sequence[Cell]) -> str:
        """Where those of its cells ran, and what stood in for what."""
        if self.tier is Tier.GPU:
            machines = dict.fromkeys(str(cell.machine) for cell in cells if cell.machine)
            where = f"GPU tier, on {'; '.join(machines)}." if machines else "GPU tier."
        else:
            where = f"Ran on a {self.device} only." if self.device else "CPU tier."
        chosen = (text for cell in cells for run in cell.runs.values() for text in run.stood_in)
        stood_in = " ".join(dict.fromkeys([self.stood_in, *chosen])).strip()
        real = self.real or "The unpacked wheel's own code."
        return f"{where} For real: {real} Stood in for: {stood_in or 'nothing is declared.'}"


@dataclass(frozen=True)
class ProjectTable:
    project: str
    fixes: list[str]
    rows: dict[str, dict[str, list[Cell]]]  # by release and fix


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
            tuple(map(FixNote.from_json, data["fixes"])),
            tuple(map(Cell.from_json, data["cells"])),
            data["matrix"],
            (int(index), int(count)),
        )

    @property
    def summary(self) -> str:
        counts = Counter(self.label(cell) for cell in sorted(self.cells, key=_verdict_order))
        return ", ".join(f"{count} {label}" for label, count in counts.items()) or "no cells"

    @property
    def passes(self) -> bool:
        """Whether no cell failed or had an error."""
        return not any(cell.is_finding(strict=False) for cell in self.cells)

    def note(self, cell: Cell) -> FixNote:
        wanted = (cell.project, cell.fix, cell.tier)
        return next(note for note in self.fixes if (note.project, note.id, note.tier) == wanted)

    def cells_of(self, note: FixNote) -> list[Cell]:
        wanted = (note.project, note.id, note.tier)
        return [cell for cell in self.cells if (cell.project, cell.fix, cell.tier) == wanted]

    def label(self, cell: Cell) -> str:
        return self.note(cell).label(cell.verdict)

    def tables(self) -> list[ProjectTable]:
        """One for each project, with both tiers."""
        tables: dict[str, ProjectTable] = {}
        on_cpu = {(cell.project, cell.release) for cell in self.cells if cell.tier is Tier.CPU}
        for cell in self.cells:
            if cell.project not in tables:
                ids = dict.fromkeys(note.id for note in self.fixes if note.project == cell.project)
                tables[cell.project] = ProjectTable(cell.project, list(ids), {})
            # A GPU is often given a built wheel, whose version has a local label.
            public = cell.release.partition("+")[0]
            joins = (cell.project, cell.release) not in on_cpu and (cell.project, public) in on_cpu
            row = tables[cell.project].rows.setdefault(public if joins else cell.release, {})
            row.setdefault(cell.fix, []).append(cell)
        return list(tables.values())

    def grids(self) -> dict[str, tuple[list[str], dict[str, dict[str, Cell]]]]:
        """For each project, its fixes and its first cell for each release and fix."""
        return {
            table.project: (
                table.fixes,
                {r: {fix: row[fix][0] for fix in row} for r, row in table.rows.items()},
            )
            for table in self.tables()
        }


def _verdict_order(cell: Cell) -> tuple[int, Tier]:
    return list(ProbeVerdict).index(cell.verdict), cell.tier
