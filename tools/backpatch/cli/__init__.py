"""The command line. Each command is a module of `commands`, loaded when it is used."""

from __future__ import annotations

import io
from collections.abc import Sequence
from copy import copy
from importlib import import_module
from pathlib import Path

import click

from .. import __version__
from ..errors import BackpatchError
from . import process
from .options import offline_option, workspace_option
from .output.console import note, say_error

SECTIONS = {
    "Take an upstream fix to production": ("pick", "pin", "vex"),
    "Use a series": ("status", "build", "test", "report", "apply", "revert", "audit", "cache"),
    "Maintain a series": ("init", "add", "lock", "port", "edit", "save", "drop", "export"),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in SECTIONS.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load(cmd_name) if cmd_name in self.list_commands(ctx) else None

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # An unset shell variable must not fall back on this machine, or on every release.
        for before, word in zip(["", *args], args):
            option, equals, value = word.partition("=") if word[:2] == "--" else (before, "=", word)
            if equals and not value.strip():
                name = option if option.startswith("-") and "=" not in option else "An argument"
                raise click.UsageError(f"{name} is empty. Is a shell variable unset?")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # click would exit with 1, which here means a finding
            process.discard_output()
            return process.CLOSED_PIPE

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name, _load(name).get_short_help_str(70)) for name in names])


def _load(name: str) -> click.Command:
    command: click.Command = import_module(f".commands.{name}", __name__).command
    # So that a script can give every command the same ones.
    taken = {option.name for option in command.params}
    spare = (
        option for option in backpatch.params if option.name in {"workspace", "offline"} - taken
    )
    for option in map(copy, spare):
        assert isinstance(option, click.Option)
        option.hidden = True
        command.params.append(option)
    return command


@click.group("backpatch", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="backpatch")
@workspace_option
@offline_option
def backpatch() -> None:
    """Carry fixes across released versions, and prove them.

    \b
    Example:
      backpatch build vllm==0.28.0
      backpatch test dist/vllm-0.28.0+*.whl

    Exit status: 0 is success, 1 is a finding (a conflict, a failed probe, a missing fix), and 2 is
    bad usage or input.
    """


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Errors become messages here."""
    process.tolerate_any_text()
    try:
        with process.unwinding_on_signals():
            return int(backpatch.main(arguments, "backpatch", standalone_mode=False) or 0)
    except process.Terminated as stop:
        return stop.exit_code
    except click.ClickException as error:
        error.show(shown := io.StringIO())
        note(shown.getvalue().rstrip())
        return 2
    except click.Abort:
        note("Interrupted.")
        return 130
    except BackpatchError as error:
        say_error(error)
        return error.exit_code
    except OSError as error:
        say_error(_explained(error))
        return 2


def _explained(error: OSError) -> str:
    from .._util.cache import cache_root

    if not isinstance(error.filename, (str, Path)):
        return error.strerror or str(error)
    text, path, cache = f"{error.filename}: {error.strerror}", Path(error.filename), cache_root()
    if path == cache or cache in path.parents or path in cache.parents:
        return f"{text}. The cache is in {cache}: BACKPATCH_CACHE names another folder."
    return text
