"""`backpatch test`."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .. import options
from ..output import console
from .report import html_option, junit_option, publish, strict_option

if TYPE_CHECKING:
    from ...matrix.results import Cell, FixNote


def _parse_shard(context: click.Context, option: click.Parameter, text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,4})/([0-9]{1,4})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter(f"write I/N with I from 1 to N, such as 2/4, not {text!r}")
    return int(match[1]), int(match[2])


@click.command("test")
@options.releases_argument
@options.fix_option
@options.probe_python_option
@click.option(
    "--shard", metavar="I/N", default="1/1", callback=_parse_shard, help="Run one part of N."
)
@click.option(
    "-j",
    "--jobs",
    metavar="N",
    type=click.IntRange(1),
    help="Probes at once. By default one a core.",
)
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.FloatRange(0, min_open=True),
    default=600,
    help="The limit for one probe on one build. By default 600.",
)
@click.option("--no-cache", is_flag=True, help="Run every probe again.")
@click.option("--from-source", is_flag=True, help="Build both sides from the sdist.")
@click.option(
    "--keep-wheels",
    metavar="DIR",
    type=options.FOLDER,
    help="Keep the patched wheels here.",
)
@click.option(
    "--stock",
    metavar="FILE",
    type=options.EXISTING_FILE,
    help="What a built wheel was made from, if that is not locked.",
)
@junit_option
@html_option
@strict_option
@options.platform_option
@options.workspace_option
@options.offline_option
@options.json_option
def command(
    names: tuple[str, ...],
    fix_ids: tuple[str, ...],
    python: str | None,
    shard: tuple[int, int],
    jobs: int | None,
    timeout: float,
    no_cache: bool,
    from_source: bool,
    keep_wheels: Path | None,
    stock: Path | None,
    junit: Path | None,
    html: Path | None,
    strict: bool,
    as_json: bool,
) -> int:
    """Run each fix's probe on stock and patched builds.

    A fix is proved when its probe fails on stock with the fix's symptom and passes on the patched
    wheel. With no RELEASE, every locked one is tested. Given a wheel that backpatch built, that
    very file is probed. Exits 1 if a cell failed or had an error.

    \b
    Examples:
      backpatch test vllm==0.28.0
      backpatch test --strict --junit matrix.xml --html matrix.html
    """
    from ...matrix.interpreter import Interpreter
    from ...matrix.probing import Prober
    from ...matrix.runner import Matrix
    from ...matrix.targets import make_target, shard_of
    from ...releases.selection import select_releases

    supply = options.current_stock_files()
    targets = [
        make_target(r, supply, r.fix_ids(fix_ids), from_source=from_source, stock_file=stock)
        for r in select_releases(options.current_workspace(), names, fix_ids)
    ]
    prober = Prober(Interpreter.survey(python), timeout)
    matrix = Matrix(supply, prober, jobs, not no_cache, keep_wheels)
    total = sum(len(target.fixes) for target in shard_of(targets, *shard))
    if not any(target.fixes for target in targets):
        console.note("No chosen fix affects these releases or has a probe for them.")
    with _progress(total) as on_cell:
        report = matrix.run(targets, shard, on_cell)
    return publish(report, junit, html, strict=strict, as_json=as_json)


@contextmanager
def _progress(total: int) -> Iterator[Callable[[Cell, FixNote], None]]:
    """A line for each finished cell, with a live bar below them in a terminal."""
    numbers = iter(range(1, total + 1))

    def line(cell: Cell, note: FixNote) -> str:
        runs = cell.runs.values()
        fresh = [run.seconds for run in runs if not run.cached]
        took = f" ({sum(fresh):.1f} s)" if fresh else " (cached)" * bool(runs)
        name = f"{cell.project} {cell.release} {cell.fix}"
        return f"[{next(numbers)}/{total}] {name}: {note.label(cell.verdict)}{took}"

    if not sys.stderr.isatty():
        yield lambda cell, note: console.note(line(cell, note))
        return
    from ..._util.progress import progress_bar

    with progress_bar("Probing", total) as bar:
        yield lambda cell, note: bar.advance(1, line(cell, note))
