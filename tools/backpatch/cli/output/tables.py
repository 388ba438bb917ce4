"""Tables of plain text, coloured in a terminal. Nothing is wrapped or cut, so logs stay whole."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import click

from ..._util.redaction import printable

_WORDS = {
    "green": "applies, applied, proved, patched, added, new variant, widened, ported, updated",
    "red": "conflict, failed, error, missing, no patch, modified",
    "yellow": "blocked, partial, skipped, unknown, no probe, merged",
    "cyan": "upstream",
}
_COLOURS = {word: colour for colour, words in _WORDS.items() for word in words.split(", ")}


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], *, indent: int = 0, err: bool = False
) -> None:
    """`header` may be empty. A row of one cell, among longer ones, is a remark on the row above."""
    table = [[_one_line(cell) for cell in row] for row in (header, *rows)]
    columns = max(map(len, table))
    widths = [max(map(len, column)) for column in zip(*(r for r in table if len(r) == columns))]
    for number, cells in enumerate(table):
        if len(cells) == columns:
            line = "  ".join(_padded(*pair, bold=number == 0) for pair in zip(cells, widths))
        else:
            line = "    " + "  ".join(cells)
        if cells:
            click.echo((" " * indent + line).rstrip(), err=err)


def _one_line(cell: str) -> str:
    return printable(cell).replace("\n", " ")


def _padded(cell: str, width: int, *, bold: bool) -> str:
    colour = _COLOURS.get(cell.partition(" on ")[0])
    styled = click.style(cell, fg=colour, bold=bold) if cell and (colour or bold) else cell
    return styled + " " * (width - len(cell))
