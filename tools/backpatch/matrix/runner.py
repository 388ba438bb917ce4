"""Running a matrix's cells side by side."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from .._util import digests
from .._util.cache import scratch_folder
from .._util.redaction import redact
from ..errors import BackpatchError, Finding
from ..releases.selection import Release
from ..releases.stock_files import StockFiles
from ..workspace import Fix
from ..workspace.series import Probe
from . import store
from .builds import UnpackedBuilds
from .interpreter import Interpreter
from .probing import Prober
from .results import Cell, FixNote, MatrixReport, ProbeVerdict, Run, RunOutcome
from .targets import Target, make_target, shard_of
from .verdicts import judge


@dataclass(frozen=True)
class Matrix:
    supply: StockFiles
    prober: Prober
    jobs: int | None = None
    use_cache: bool = True
    keep_wheels: Path | None = None

    def run(
        self,
        targets: Sequence[Target],
        shard: tuple[int, int] = (1, 1),
        on_cell: Callable[[Cell, FixNote], None] = lambda cell, note: None,
    ) -> MatrixReport:
        keys, cells = store.Keys(self.prober.python), []
        with scratch_folder() as scratch, ThreadPoolExecutor(self.jobs or _cores()) as pool:
            try:
                # All are queued at once and taken in order, so few releases are unpacked at a time.
                queued = [
                    self._queue(
                        UnpackedBuilds(t, self.supply, scratch / str(n), self.keep_wheels),
                        keys,
                        pool,
                    )
                    for n, t in enumerate(shard_of(targets, *shard))
                ]
                for bench, runs, kept_wheel in queued:
                    for fix in bench.target.fixes:
                        cell = _cell(bench.target, fix, [run.result() for run in runs[fix.id]])
                        cells.append(cell)
                        on_cell(cell, _note(bench.target, fix))
                    if kept_wheel:
                        kept_wheel.result()
                    bench.clear()
            except BaseException:
                self.prober.cancelled.set()
                pool.shutdown(cancel_futures=True)
                raise
        return MatrixReport(_notes(targets), tuple(cells), _identity(targets), shard)

    def _queue(
        self, bench: UnpackedBuilds, keys: store.Keys, pool: ThreadPoolExecutor
    ) -> tuple[UnpackedBuilds, dict[str, list[Future[Run]]], Future[object] | None]:
        target = bench.target
        runs: dict[str, list[Future[Run]]] = {fix.id: [] for fix in target.fixes}
        for fix in target.fixes:
            if fix.probe and target.release.version in fix.probe.releases:
                for patched in (False, True) if target.patched_with else (False,):
                    key = keys.of(target, fix.probe, patched=patched)
                    runs[fix.id].append(pool.submit(self._run, bench, fix.probe, patched, key))
        # A cached result builds nothing, so a wheel that is to be kept is asked for by itself.
        wanted = self.keep_wheels and target.patched_with
        return bench, runs, pool.submit(_build_if_possible, bench) if wanted else None

    def _run(self, bench: UnpackedBuilds, probe: Probe, patched: bool, key: str) -> Run:
        if lacking := self.prober.python.lacks(probe.requires):
            advice = "backpatch's `matrix` extra has what the built-in probes need"
            return Run(RunOutcome.SKIPPED, f"install {', '.join(lacking)} ({advice})")
        if self.use_cache and (run := store.recall(key)):
            return run
        try:
            build = bench.patched() if patched else bench.stock()
            if build is None:
                run = Run(RunOutcome.NOT_NEEDED, "the patches change nothing")
            else:
                log = store.log_path(key, "patched" if patched else "stock")
                run = self.prober.run(probe, bench.subject(build), log)
                run = replace(run, file=build.file, sha256=build.sha256)
        except BackpatchError as error:
            outcome = RunOutcome.NO_BUILD if isinstance(error, Finding) else RunOutcome.ERROR
            run = Run(outcome, redact(str(error)))
        store.remember(key, run)
        return run


def passes_on_stock(
    release: Release, fix: Fix, supply: StockFiles, python: str | None = None
) -> bool:
    """Whether the fix has a probe that passes on the unpatched release. Raises if it can't run."""
    if not (fix.probe and release.version in fix.probe.releases):
        return False
    target = replace(make_target(release, supply, [fix.id]), fixes=(fix,), patched_with=())
    (cell,) = Matrix(supply, Prober(Interpreter.survey(python))).run([target]).cells
    if cell.verdict in (ProbeVerdict.ERROR, ProbeVerdict.SKIPPED):
        raise BackpatchError(cell.reason)
    return bool(cell.stock and cell.stock.outcome is RunOutcome.GREEN)


def _build_if_possible(bench: UnpackedBuilds) -> object:
    try:
        return bench.patched()
    except Finding:
        if any(fix.probe for fix in bench.target.fixes):
            return None  # its cells say why
        raise


def _cell(target: Target, fix: Fix, runs: list[Run]) -> Cell:
    project, version = target.release.project, target.release.version
    cell = Cell(
        project.name, target.label, fix.id, ProbeVerdict.NO_PROBE, "no probe covers this release"
    )
    if variant := fix.variant(version):
        text = (project.patches_folder / variant.file).read_bytes().decode(errors="replace")
        cell = replace(cell, patch_file=variant.file, patch=text)
    if not runs:
        return cell
    stock, patched = runs[0], runs[1] if len(runs) > 1 else None
    verdict, reason = judge(fix, version, stock, patched)
    return replace(cell, verdict=verdict, reason=reason, stock=stock, patched=patched)


def _note(target: Target, fix: Fix) -> FixNote:
    probe = fix.probe
    scope = (probe.device, probe.real, probe.stood_in) if probe else ("", "Nothing.", "")
    return FixNote(target.release.project.name, fix.id, fix.symptom, *scope)


def _notes(targets: Sequence[Target]) -> tuple[FixNote, ...]:
    """In series order, for each fix that has a cell."""
    used = {_note(target, fix) for target in targets for fix in target.fixes}
    every = (
        _note(target, fix) for target in targets for fix in target.release.project.series.fixes
    )
    return tuple(note for note in dict.fromkeys(every) if note in used)


def _identity(targets: Sequence[Target]) -> str:
    """The cells and their patches, so that shards of different matrices are not merged."""
    cells = [_cell(target, fix, []) for target in targets for fix in target.fixes]
    return digests.of_data([(c.project, c.release, c.fix, c.patch) for c in cells])[:16]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
