"""Results go to standard output, and progress and errors to standard error.

Everything is printed through here, so that no one's text can steer the terminal.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence

import click

from ..._util.redaction import printable, redact

_WORDS = {
    "green": "applies, applied, proved, patched, added, new variant, widened, ported, updated",
    "red": "conflict, failed, error, missing, no patch, modified",
    "yellow": "blocked, partial, skipped, unknown, no probe, merged",
    "cyan": "upstream",
}
_COLOURS = {word: colour for colour, words in _WORDS.items() for word in words.split(", ")}


def say(text: object = "", *, bold: bool = False, err: bool = False) -> None:
    click.secho(printable(str(text)), bold=bold or None, reset=bold, err=err)


def print_json(value: object) -> None:
    say(json.dumps(value, indent=2))


def note(text: str) -> None:
    """Progress or advice, on standard error."""
    say(redact(text), err=True)


def say_error(error: object) -> None:
    click.secho("error: ", fg="red", bold=True, nl=False, err=True)
    note(str(error))


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], *, indent: int = 0, err: bool = False
) -> None:
    """Coloured in a terminal. Nothing is wrapped or cut, so logs stay whole.

    `header` may be empty. A row of one cell, among longer ones, is a remark on the row above.
    """
    table = [[printable(cell).replace("\n", " ") for cell in row] for row in (header, *rows)]
    columns = max(map(len, table))
    widths = [max(map(len, column)) for column in zip(*(r for r in table if len(r) == columns))]
    for number, cells in enumerate(table):
        if len(cells) == columns:
            line = "  ".join(_padded(*pair, bold=number == 0) for pair in zip(cells, widths))
        else:
            line = "    " + "  ".join(cells)
        if cells:
            click.echo((" " * indent + line).rstrip(), err=err)


def _padded(cell: str, width: int, *, bold: bool) -> str:
    colour = _COLOURS.get(cell.partition(" on ")[0])
    styled = click.style(cell, fg=colour, bold=bold) if cell and (colour or bold) else cell
    return styled + " " * (width - len(cell))
