"""`backpatch pin`."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .. import options
from ..output import console

if TYPE_CHECKING:
    from ...publishing.pinning import PinResult


@click.command("pin")
@click.argument("lock_file", metavar="LOCKFILE", type=options.EXISTING_FILE)
@click.argument("wheels", metavar="[WHEEL]...", nargs=-1, type=options.EXISTING_PATH)
@options.dry_run_option
@options.json_option
def command(lock_file: Path, wheels: tuple[Path, ...], dry_run: bool, as_json: bool) -> int:
    """Point a lock file at the patched wheels.

    A requirements file or pylock.toml gets the new versions and hashes, and nothing else changes.
    For uv.lock and poetry.lock, the steps to take with their own tool are printed, and the exit
    status is 1 until they are taken. WHEEL is a wheel, a folder or an index: by default dist/.

    \b
    Example:
      backpatch pin requirements.txt
      pip install --require-hashes --find-links dist -r requirements.txt
    """
    from ...publishing.pinning import pin_lock_file

    result = pin_lock_file(lock_file, wheels or [Path("dist")], dry_run=dry_run)
    if as_json:
        console.print_json(_as_json(result, dry_run))
    elif result.commands:
        console.note(f"Only {result.tool} may write {lock_file}. In its folder, do this:")
        if result.settings:
            console.say(f"# Add to pyproject.toml:\n{result.settings}\n# Then run:")
        console.say("\n".join(result.commands))
    else:
        _print(result, lock_file, dry_run)
    return int(bool(result.commands))


def _print(result: PinResult, lock_file: Path, dry_run: bool) -> None:
    for repin in result.repins:
        old = "already" if repin.is_done else f"{repin.pin.version} ->"
        console.say(f"{repin.pin.location}: {repin.pin.name} {old} {repin.version}")
        if not repin.is_portable:
            console.note(
                f"  It now installs only from {', '.join(wheel.name for wheel in repin.wheels)}. "
                "For other machines, build with --platform and pin again."
            )
    if dry_run:
        console.note("This was a dry run, so nothing was written.")
    elif result.tool == "pip":
        folders = dict.fromkeys(wheel.parent for repin in result.repins for wheel in repin.wheels)
        words = ["pip", "install", *(w for each in folders for w in ("--find-links", str(each)))]
        console.note(f"Install it with `{shlex.join([*words, '-r', str(lock_file)])}`.")


def _as_json(result: PinResult, dry_run: bool) -> dict[str, object]:
    pins = [
        {
            "project": repin.pin.name,
            "location": repin.pin.location,
            "old": str(repin.pin.version),
            "new": str(repin.version),
            "wheels": [{"path": str(path), "sha256": sha} for path, sha in repin.wheels.items()],
        }
        for repin in result.repins
    ]
    return {
        "pins": pins,
        "changed": list(map(str, result.changed)),
        "settings": result.settings or None,
        "commands": result.commands,
        "dry_run": dry_run,
    }
