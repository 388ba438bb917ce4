"""What the commands that change a workspace share."""

from __future__ import annotations

import os
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..errors import BackpatchError
from . import common

if TYPE_CHECKING:
    from packaging.version import Version

    from ..maintain.draft import Draft
    from ..maintain.porting import ProbeCheck
    from ..maintain.workbench import Outcome, Workbench
    from ..workspace import Fix, Workspace

no_probes_option = click.option(
    "--no-probes", is_flag=True, help="Do not run probes to find out what is upstream."
)

_COLOURS = {
    **dict.fromkeys(("added", "new variant", "widened", "ported", "updated", "applies"), "green"),
    **dict.fromkeys(("merged", "blocked", "no patch", "skipped"), "yellow"),
    "conflict": "red",
    "upstream": "cyan",
}


def own_workspace() -> Workspace:
    """The workspace to change. The built-in one is never a fallback."""
    from ..workspace import find_root, load_workspace

    root = common.chosen_folder() or find_root(Path.cwd())
    if root is None:
        raise BackpatchError(
            "This folder is in no workspace. Start one with `backpatch init PROJECT`, or name one "
            "with -C DIR."
        )
    return load_workspace(root)


def open_bench(draft: Draft) -> Workbench:
    from ..maintain.workbench import Workbench

    bench = Workbench(draft, common.current_supply(), common.note)
    click.get_current_context().call_on_close(bench.close)
    return bench


def probe_check(bench: Workbench, python: str | None) -> ProbeCheck:
    from ..matrix.interpreter import Interpreter
    from ..matrix.runner import passes_on_stock

    if python:
        Interpreter.survey(python)  # a Python that was asked for must work
    complaints = set()

    def passes(fix: Fix, version: Version) -> bool:
        try:
            return passes_on_stock(bench.draft.release(version), fix, bench.supply, python)
        except BackpatchError as error:
            if str(error) not in complaints:
                common.note(f"The probe of {fix.id} was not run: {error}")
            complaints.add(str(error))
            return False

    return passes


def shown(path: Path) -> str:
    """The path as short as it can be typed from here."""
    return min(os.path.relpath(path), str(path), key=len)


def typed(*words: object) -> str:
    """A command for the user to run next, on the same workspace."""
    folder = common.chosen_folder()
    return f"`{shlex.join(map(str, ['backpatch', *(['-C', folder] if folder else []), *words]))}`"


def finish(
    bench: Workbench, outcomes: Sequence[Outcome], *, dry_run: bool, as_json: bool, **more: object
) -> list[Path]:
    """Write the draft, and report. Returns the files that changed."""
    changed = bench.draft.commit(dry_run=dry_run)
    if as_json:
        common.print_json({**report(bench, outcomes, changed, dry_run), **more})
    else:
        print_outcomes(bench.name, outcomes)
    if dry_run:
        note_dry_run(changed)
    return changed


def note_dry_run(changed: Sequence[Path]) -> None:
    names = ", ".join(map(shown, changed)) or "nothing"
    common.note(f"This was a dry run. It would change {names}.")


def outcomes_as_json(outcomes: Sequence[Outcome]) -> list[dict[str, object]]:
    return [asdict(outcome) for outcome in outcomes]


def report(
    bench: Workbench, outcomes: Sequence[Outcome], changed: Sequence[Path], dry_run: bool
) -> dict[str, object]:
    return {
        "project": bench.name,
        "revision": bench.draft.series.revision,
        "fixes": outcomes_as_json(outcomes),
        "changed": [path.relative_to(bench.draft.root).as_posix() for path in changed],
        "dry_run": dry_run,
    }


def print_outcomes(project: str, outcomes: Sequence[Outcome], *, err: bool = False) -> None:
    fix_width = max((len(outcome.fix) for outcome in outcomes), default=0)
    result_width = max((len(outcome.result) for outcome in outcomes), default=0)
    for release, group in groupby(outcomes, lambda outcome: outcome.release):
        own = list(group)
        counts = Counter(outcome.result for outcome in own)
        summary = ", ".join(f"{count} {result}" for result, count in counts.items())
        click.secho(
            f"{project} {release}" + f": {summary}" * (len(own) > 3 or "waiting" in counts),
            bold=True,
            err=err,
        )
        for outcome in (outcome for outcome in own if outcome.result != "waiting"):
            result = click.style(outcome.result, fg=_COLOURS.get(outcome.result))
            result += " " * (result_width - len(outcome.result))
            detail = ", ".join(filter(None, (outcome.patch, outcome.detail)))
            click.echo(f"  {outcome.fix:{fix_width}}  {result}  {detail}".rstrip(), err=err)
            for remark in outcome.remarks:
                click.echo(f"      {remark}", err=err)
