"""`backpatch test` as one function."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from ..releases.selection import Release
from ..releases.stock_files import StockFiles
from . import targets
from .gpu import find_gpu
from .interpreter import Interpreter
from .probing import DEFAULT_TIME_LIMIT, Prober
from .release_runs import GpuSetup
from .results import Cell, FixNote, MatrixReport, Tier
from .runner import Matrix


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
    setup = GpuSetup(find_gpu(), python is None) if gpu else None
    chosen = [
        targets.make_target(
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
        chosen = targets.first_and_last(chosen)
    probes = [target.probe(fix) for target in chosen for fix in target.fixes]
    if python is None and (gpu or all(probe.tests for probe in probes if probe)):
        interpreter = Interpreter("", "", {})  # each release brings its own
    else:
        interpreter = Interpreter.survey(python)
    on_start(sum(len(target.fixes) for target in targets.shard_of(chosen, *shard)))
    matrix = Matrix(stock_files, Prober(interpreter, timeout), jobs, use_cache, keep_wheels, setup)
    return matrix.run(chosen, shard, on_cell)
