"""The options that commands share, and the workspace and stock files that they name."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..errors import BackpatchError
from .output.console import note

if TYPE_CHECKING:
    from ..releases.stock_files import StockFiles
    from ..workspace import Workspace

EXISTING_PATH = click.Path(exists=True, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
EXISTING_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)

_Decorator = Callable[[Callable[..., int]], Callable[..., int]]


def _remember(context: click.Context, option: click.Parameter, value: object) -> None:
    """Keep the value where it is found whether it came before the command's name or after."""
    if value:
        context.meta[f"backpatch.{option.name}"] = value


def repeatable(flag: str, name: str, metavar: str, text: str, **more: Any) -> _Decorator:
    help = f"{text} May be repeated."
    return click.option(flag, name, metavar=metavar, multiple=True, help=help, **more)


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
fix_option = repeatable("--fix", "fix_ids", "ID", "Only this fix and those that it needs.")
skip_option = repeatable("--skip", "skipped", "ID", "Leave out this fix, and those that need it.")
advisory_option = repeatable(
    "--advisory", "advisories", "ID", "A CVE, GHSA or PYSEC id that the fix closes."
)
dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Say what would change, and write nothing."
)
probe_python_option = click.option(
    "--python", metavar="EXE", help="Run the probes with this Python's packages."
)
project_option = click.option(
    "--project",
    metavar="NAME",
    help="Only this project. Write NAME==VERSION if the folder does not say which release it is.",
)
python_option = click.option(
    "--python", metavar="EXE", help="This interpreter's environment, in place of a folder."
)
no_probes_option = click.option(
    "--no-probes", is_flag=True, help="Do not run probes to find out what is upstream."
)


def common(command: Callable[..., int]) -> Callable[..., int]:
    """-C, --offline and --json."""
    return workspace_option(offline_option(json_option(command)))


def output_option(text: str, default: str | None = None) -> _Decorator:
    return click.option("-o", "--output", metavar="DIR", type=FOLDER, default=default, help=text)


def take(flags: dict[str, Any], *names: str) -> dict[str, Any]:
    """Remove those of a command's flags that go to one function."""
    return {name: flags.pop(name) for name in names}


def require_one_place(folder: Path | None, python: str | None) -> None:
    if (folder is None) == (python is None):
        raise click.UsageError("Name a folder, or an environment with --python, but not both.")


def chosen_folder() -> Path | None:
    """The folder that -C names."""
    return click.get_current_context().meta.get("backpatch.workspace")


def current_workspace() -> Workspace:
    from ..workspace import load_workspace

    return load_workspace(chosen_folder())


def current_stock_files() -> StockFiles:
    """Where stock files come from, as --offline and --platform say."""
    from ..releases.stock_files import StockFiles

    context = click.get_current_context()
    meta = context.meta
    stock_files = StockFiles(
        meta.get("backpatch.offline", False), meta.get("backpatch.platform"), note
    )
    context.call_on_close(stock_files.close)
    return stock_files


def own_workspace() -> Workspace:
    """The workspace to change. The built-in one is never a fallback."""
    from ..workspace import find_root, load_workspace

    root = chosen_folder() or find_root(Path.cwd())
    if root is None:
        raise BackpatchError(
            "This folder is in no workspace. Start one with `backpatch init PROJECT`, or name one "
            "with -C DIR."
        )
    return load_workspace(root)
