"""`backpatch test`."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from .. import options
from ..output import console
from .report import html_option, junit_option, markdown_option, publish, strict_option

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
@click.option("--gpu", is_flag=True, help="Run the GPU probes, with the release's native code.")
@options.probe_python_option
@click.option("--first-and-last", is_flag=True, help="Only each patch's first and last release.")
@click.option(
    "--shard", metavar="I/N", default="1/1", callback=_parse_shard, help="Run one part of N."
)
@click.option(
    "-j",
    "--jobs",
    metavar="N",
    type=click.IntRange(1),
    help="Probes at once. By default one a core, or one with --gpu.",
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
    "--keep-wheels", metavar="DIR", type=options.FOLDER, help="Keep the patched wheels here."
)
@click.option(
    "--stock",
    "stock_file",
    metavar="FILE",
    type=options.EXISTING_FILE,
    help="What a built wheel was made from, if that is not locked.",
)
@junit_option
@html_option
@markdown_option
@strict_option
@options.platform_option
@options.common
def command(names: tuple[str, ...], no_cache: bool, **flags: Any) -> int:
    """Run each fix's probe on stock and patched builds.

    A fix is proved when its probe fails on stock with the fix's symptom and passes on the patched
    wheel. With no RELEASE, every locked one is tested. Given a wheel that backpatch built, that
    very file is probed. Exits 1 if a cell failed or had an error.

    With --gpu, each release gets an environment with its own dependencies, unless --python names
    one.

    \b
    Examples:
      backpatch test vllm==0.28.0
      backpatch test --strict --junit matrix.xml --html matrix.html
      backpatch test --gpu --python /opt/venv/bin/python vllm==0.26.0
    """
    from ...matrix.runner import run_matrix
    from ...releases.selection import select_releases

    output = options.take(flags, "junit", "html", "markdown", "strict", "as_json")
    with _Progress() as progress:
        report = run_matrix(
            select_releases(options.current_workspace(), names, flags["fix_ids"]),
            options.current_stock_files(),
            use_cache=not no_cache,
            on_start=progress.start,
            on_cell=progress.show,
            **flags,
        )
    if not report.fixes:
        console.note(
            "No chosen fix has a GPU probe for these releases."
            if flags["gpu"]
            else "No chosen fix affects these releases or has a probe for them."
        )
    return publish(report, **output)


class _Progress(ExitStack):
    """A line for each finished cell, with a live bar below them in a terminal."""

    def start(self, total: int) -> None:
        self._total, self._done = total, 0
        self._say: Callable[[str], None] = console.note
        if sys.stderr.isatty():
            from ..._util.progress import progress_bar

            self._say = partial(self.enter_context(progress_bar("Probing", total)).advance, 1)

    def show(self, cell: Cell, note: FixNote) -> None:
        self._done += 1
        if fresh := [run.seconds for run in cell.runs.values() if not run.cached]:
            took = f" ({sum(fresh):.1f} s)"
        else:
            took = " (cached)" if cell.runs else ""
        name = f"{cell.project} {cell.release} {cell.fix}"
        self._say(f"[{self._done}/{self._total}] {name}: {note.label(cell.verdict)}{took}")
