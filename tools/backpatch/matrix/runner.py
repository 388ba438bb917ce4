"""Running a matrix's cells side by side."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from .._util import digests
from .._util.cache import scratch_folder
from ..errors import BackpatchError
from ..releases.selection import Release
from ..releases.stock_files import StockFiles
from ..workspace import Fix
from . import store
from .builds import UnpackedBuilds
from .gpu import find_gpu
from .interpreter import Interpreter
from .probing import DEFAULT_TIME_LIMIT, Prober
from .release_runs import ReleaseRuns, unprobed_cell
from .results import Cell, FixNote, Machine, MatrixReport, ProbeVerdict, RunOutcome, Tier
from .targets import Target, make_target, probe_of, range_ends, shard_of


@dataclass(frozen=True)
class Matrix:
    stock_files: StockFiles
    prober: Prober
    jobs: int | None = None
    use_cache: bool = True
    keep_wheels: Path | None = None
    gpu: Machine | None = None  # for targets of the GPU tier

    def run(
        self,
        targets: Sequence[Target],
        shard: tuple[int, int] = (1, 1),
        on_cell: Callable[[Cell, FixNote], None] = lambda cell, note: None,
    ) -> MatrixReport:
        cells = []
        pool = ThreadPoolExecutor(self.jobs or (1 if self.gpu else _cores()))
        with scratch_folder() as scratch, self.prober.servers.reused(), pool:
            try:
                for runs in self._queue(shard_of(targets, *shard), scratch, pool):
                    for fix in runs.target.fixes:
                        cells.append(runs.cell(fix))
                        on_cell(cells[-1], _note(runs.target, fix))
                    runs.finish()
            except BaseException:
                self.prober.cancelled.set()
                pool.shutdown(cancel_futures=True)
                raise
        return MatrixReport(_notes(targets), tuple(cells), _identity(targets), shard)

    def _queue(
        self, targets: Sequence[Target], scratch: Path, pool: ThreadPoolExecutor
    ) -> list[ReleaseRuns]:
        """All are queued at once and taken in order, so few releases are unpacked at a time."""
        prober = replace(self.prober, bytecode=scratch / "bytecode")
        (scratch / "bytecode").mkdir()
        keys = store.Keys(prober.python, self.gpu)
        queued = []
        for number, target in enumerate(targets):
            builds = UnpackedBuilds(
                target, self.stock_files, scratch / str(number), self.keep_wheels
            )
            queued.append(ReleaseRuns(builds, prober, keys, self.gpu, use_cache=self.use_cache))
            queued[-1].submit(pool)
        return queued


def run_matrix(
    releases: Iterable[Release],
    stock_files: StockFiles,
    *,
    fix_ids: Collection[str] = (),
    gpu: bool = False,
    python: str | None = None,
    first_and_last: bool = False,
    shard: tuple[int, int] = (1, 1),
    jobs: int | None = None,
    timeout: float = DEFAULT_TIME_LIMIT,
    use_cache: bool = True,
    from_source: bool = False,
    keep_wheels: Path | None = None,
    stock_file: Path | None = None,
    on_start: Callable[[int], None] = lambda cell_count: None,
    on_cell: Callable[[Cell, FixNote], None] = lambda cell, note: None,
) -> MatrixReport:
    """Run each fix's probe on the stock and the patched build of each release.

    A failed probe is a cell of the report, not an exception. The arguments are the command's flags.
    """
    machine = find_gpu() if gpu else None
    chosen = [
        make_target(
            release,
            stock_files,
            release.fix_ids(fix_ids),
            from_source=from_source,
            stock_file=stock_file,
            tier=Tier.GPU if gpu else Tier.CPU,
        )
        for release in releases
    ]
    if first_and_last:
        chosen = range_ends(chosen)
    probes = [target.probe(fix) for target in chosen for fix in target.fixes]
    if python is None and (gpu or all(probe.tests for probe in probes if probe)):
        interpreter = Interpreter("", "", {})  # each release brings its own
    else:
        interpreter = Interpreter.survey(python)
    on_start(sum(len(target.fixes) for target in shard_of(chosen, *shard)))
    prober = Prober(interpreter, timeout)
    return Matrix(stock_files, prober, jobs, use_cache, keep_wheels, machine).run(
        chosen, shard, on_cell
    )


def passes_on_stock(
    release: Release, fix: Fix, stock_files: StockFiles, python: str | None = None
) -> bool:
    """Whether the fix has a probe that passes on the unpatched release. Raises if it can't run."""
    if not (fix.probe and release.version in fix.probe.releases):
        return False
    target = replace(make_target(release, stock_files, [fix.id]), fixes=(fix,), patched_with=())
    (cell,) = Matrix(stock_files, Prober(Interpreter.survey(python))).run([target]).cells
    if cell.verdict in (ProbeVerdict.ERROR, ProbeVerdict.SKIPPED):
        raise BackpatchError(cell.reason)
    return bool(cell.stock and cell.stock.outcome is RunOutcome.GREEN)


def _note(target: Target, fix: Fix) -> FixNote:
    probe = probe_of(fix, target.tier)
    device, real, stood_in = (
        (probe.device, probe.real, probe.stood_in) if probe else ("", "Nothing.", "")
    )
    if target.tier is Tier.GPU:
        device = "GPU"
    project = target.release.project.name
    return FixNote(project, fix.id, fix.symptom, device, real, stood_in, target.tier)


def _notes(targets: Sequence[Target]) -> tuple[FixNote, ...]:
    """In series order, for each fix that has a cell."""
    used = {_note(target, fix) for target in targets for fix in target.fixes}
    every = (
        _note(target, fix) for target in targets for fix in target.release.project.series.fixes
    )
    return tuple(note for note in dict.fromkeys(every) if note in used)


def _identity(targets: Sequence[Target]) -> str:
    """The cells and their patches, so that shards of different matrices are not merged."""
    cells = [unprobed_cell(target, fix) for target in targets for fix in target.fixes]
    return digests.of_data([(c.project, c.release, c.fix, c.patch, c.tier) for c in cells])[:16]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
