"""`backpatch report`, and the output that it shares with `backpatch test`."""

from __future__ import annotations

import shutil
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..._util.atomic import write_file
from .. import options
from ..output import console
from ..output.tables import print_table

if TYPE_CHECKING:
    from ...matrix.results import MatrixReport

_FILE = click.Path(dir_okay=False, path_type=Path)
junit_option = click.option("--junit", metavar="FILE", type=_FILE, help="Also write JUnit XML.")
html_option = click.option("--html", metavar="FILE", type=_FILE, help="Also write one HTML page.")
strict_option = click.option(
    "--strict", is_flag=True, help="Also exit 1 for a cell that is skipped or has no probe."
)


@click.command("report")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=_FILE)
@junit_option
@html_option
@strict_option
@options.json_option
def command(
    files: tuple[Path, ...], junit: Path | None, html: Path | None, strict: bool, as_json: bool
) -> int:
    """Merge the shards of a matrix into one report.

    Each FILE is the output of `backpatch test --shard I/N --json`. All N must be given.

    \b
    Example:
      backpatch report shard-*.json --html matrix.html
    """
    from ...matrix.shards import merge_reports

    return publish(merge_reports(files), junit, html, strict=strict, as_json=as_json)


def publish(
    report: MatrixReport, junit: Path | None, html: Path | None, *, strict: bool, as_json: bool
) -> int:
    """Print and write the report, and return the exit status."""
    from ...matrix.junit import format_junit
    from ...matrix.page import format_page

    try:
        if as_json:
            console.print_json(report.to_json())
        else:
            _print_grids(report)
            _print_evidence(report)
            click.echo(report.summary)
    finally:  # whether or not anyone reads the output to its end
        if junit:
            write_file(junit, format_junit(report, strict=strict))
        if html:
            write_file(html, format_page(report))
    return int(any(cell.is_finding(strict) for cell in report.cells))


def _print_grids(report: MatrixReport) -> None:
    for project, (fixes, rows) in report.grids().items():
        print_table(
            [project, *fixes],
            (
                [release, *(report.label(cells[fix]) if fix in cells else "-" for fix in fixes)]
                for release, cells in rows.items()
            ),
        )
        click.echo()


def _print_evidence(report: MatrixReport) -> None:
    """For each fix: what ran, one proof as a sample, and every cell that needs a reason."""
    from ...matrix.results import ProbeVerdict

    for note in report.fixes:
        cells = [cell for cell in report.cells if report.note(cell) == note]
        if not cells:
            continue
        click.secho(note.id, bold=True)
        if any(cell.runs for cell in cells):
            _print_wrapped(note.scope)
        for cell in [cell for cell in cells if cell.verdict is ProbeVerdict.PROVED][-1:]:
            assert cell.stock
            assert cell.patched
            symptom = cell.stock.failures[0].message.partition("\n")[0]
            _print_wrapped(f"Stock {cell.stock.file}: {cell.stock.summary}, as in: {symptom}")
            _print_wrapped(f"Patched {cell.patched.file}: {cell.patched.summary}.")
        for cell in cells:
            if cell.verdict not in (ProbeVerdict.PROVED, ProbeVerdict.UPSTREAM):
                click.echo(
                    textwrap.indent(f"{cell.release}: {cell.verdict.value}: {cell.reason}", "  ")
                )
                for side, run in cell.runs.items():
                    if run.log and cell.is_finding(strict=False):
                        click.echo(f"    {side} log: {run.log}")
        click.echo()


def _print_wrapped(text: str) -> None:
    width = min(shutil.get_terminal_size((100, 0)).columns, 100) - 2
    whole_words = textwrap.TextWrapper(
        width, "", "  ", break_long_words=False, break_on_hyphens=False
    )
    click.echo(textwrap.indent(whole_words.fill(text), "  "))
