"""Results go to standard output, and progress and errors to standard error.

Everything is printed through here, so that no one's text can steer the terminal.
"""

from __future__ import annotations

import json

import click

from ..._util.redaction import printable, redact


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
