"""Results go to standard output, and progress and errors to standard error."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

import click

from ..._util.redaction import redact

if TYPE_CHECKING:
    pass


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def note(text: str) -> None:
    """Progress or advice, on standard error."""
    click.echo(redact(text), err=True)


def say_error(error: object) -> None:
    note(f"{click.style('error:', fg='red', bold=True)} {error}")
