"""Options and output that the commands share. A command returns its exit status."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from ..redaction import redact

if TYPE_CHECKING:
    from ..plan import Step
    from ..supply import Supply
    from ..workspace import Workspace

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
EXISTING_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)

_Function = TypeVar("_Function", bound=Callable[..., object])


def _remember(context: click.Context, option: click.Parameter, value: object) -> None:
    """Keep the value where it is found whether it came before the command's name or after."""
    if value:
        context.meta[f"backpatch.{option.name}"] = value


workspace_option = click.option(
    "-C",
    "workspace",
    metavar="DIR",
    type=FOLDER,
    expose_value=False,
    callback=_remember,
    help="The workspace. By default the current folder's, else the built-in one (read-only).",
)
offline_option = click.option(
    "--offline", is_flag=True, expose_value=False, callback=_remember, help="Use only the cache."
)
platform_option = click.option(
    "--platform",
    metavar="TAG",
    expose_value=False,
    callback=_remember,
    help="Take another machine's wheel, such as manylinux_2_28_aarch64.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
releases_argument = click.argument("names", metavar="[RELEASE]...", nargs=-1)
fix_option = click.option(
    "--fix",
    "fix_ids",
    metavar="ID",
    multiple=True,
    help="Only this fix and those that it needs. May be repeated.",
)
dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Say what would change, and write nothing."
)
probe_python_option = click.option(
    "--python", metavar="EXE", help="Run the probes with this Python's packages."
)


def output_option(text: str, default: str | None = None) -> Callable[[_Function], _Function]:
    return click.option("-o", "--output", metavar="DIR", type=FOLDER, default=default, help=text)


def chosen_folder() -> Path | None:
    """The folder that -C names."""
    return click.get_current_context().meta.get("backpatch.workspace")


def current_workspace() -> Workspace:
    from ..workspace import load_workspace

    return load_workspace(chosen_folder())


def current_supply() -> Supply:
    """Where stock files come from, as --offline and --platform say."""
    from ..supply import Supply

    context = click.get_current_context()
    meta = context.meta
    supply = Supply(meta.get("backpatch.offline", False), meta.get("backpatch.platform"))
    context.call_on_close(supply.close)
    return supply


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def note(text: str) -> None:
    """Progress or advice, on standard error."""
    click.echo(redact(text), err=True)


def say_error(error: object) -> None:
    note(f"{click.style('error:', fg='red', bold=True)} {error}")


def step_as_json(step: Step) -> dict[str, object]:
    return {
        "fix": step.fix.id,
        "state": step.state.value,
        "detail": step.detail,
        "patch": step.variant and step.variant.file,
        "files": sorted(step.changes),
        "left_out": step.left_out,
    }
