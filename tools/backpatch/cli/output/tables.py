"""Tables of plain text, coloured in a terminal. Nothing is wrapped or cut, so logs stay whole."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import click

_COLOURS = {
    **dict.fromkeys(("applies", "proved", "patched"), "green"),
    **dict.fromkeys(("conflict", "failed", "error", "missing", "no patch", "modified"), "red"),
    **dict.fromkeys(("blocked", "partial", "skipped", "unknown", "no probe"), "yellow"),
    "upstream": "cyan",
}


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    body = list(rows)
    widths = [max(map(len, column)) for column in zip(header, *body)]

    def line(cells: Sequence[str], bold: bool) -> str:
        styled = (
            click.style(cell, fg=_COLOURS.get(cell.partition(" on ")[0]), bold=bold)
            + " " * (width - len(cell))
            for cell, width in zip(cells, widths)
        )
        return "  ".join(styled).rstrip()

    click.echo(line(header, bold=True))
    for row in body:
        click.echo(line(row, bold=False))
