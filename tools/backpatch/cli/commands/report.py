"""`backpatch report`, and the output that it shares with `backpatch test`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..._util.atomic import write_file
from .. import options
from ..output import console

if TYPE_CHECKING:
    from ...matrix.results import MatrixReport

_FILE = click.Path(dir_okay=False, path_type=Path)
junit_option = click.option("--junit", metavar="FILE", type=_FILE, help="Also write JUnit XML.")
html_option = click.option("--html", metavar="FILE", type=_FILE, help="Also write one HTML page.")
markdown_option = click.option(
    "--markdown", metavar="FILE", type=_FILE, help="Also write the table as Markdown."
)
strict_option = click.option(
    "--strict", is_flag=True, help="Also exit 1 for a cell that is skipped or has no probe."
)


@click.command("report")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=_FILE)
@junit_option
@html_option
@markdown_option
@strict_option
@options.json_option
def command(files: tuple[Path, ...], **output: Any) -> int:
    """Merge the shards and tiers of a matrix into one report.

    Each FILE is the output of `backpatch test --json`: of one run without --gpu, and of any
    number with it. A run with --shard I/N needs all N.

    \b
    Examples:
      backpatch report shard-*.json --html matrix.html
      backpatch report cpu.json gpu.json --markdown matrix.md
    """
    from ...matrix.shards import merge_reports

    return publish(merge_reports(files), **output)


def publish(
    report: MatrixReport,
    junit: Path | None,
    html: Path | None,
    *,
    strict: bool,
    as_json: bool,
    markdown: Path | None = None,
) -> int:
    """Print and write the report, and return the exit status."""
    from ...matrix.junit import format_junit
    from ...matrix.markdown import format_markdown
    from ...matrix.page import format_page
    from ..output.matrix_report import print_report

    try:
        if as_json:
            console.print_json(report.to_json())
        else:
            print_report(report)
    finally:  # whether or not anyone reads the output to its end
        if junit:
            write_file(junit, format_junit(report, strict=strict))
        if html:
            write_file(html, format_page(report))
        if markdown:
            write_file(markdown, format_markdown(report))
    return int(any(cell.is_finding(strict) for cell in report.cells))
