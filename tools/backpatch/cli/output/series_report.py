"""What the commands that change a workspace say about each fix."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import click

from . import console
from .hints import short_path

if TYPE_CHECKING:
    from ...maintain.editor import FixOutcome, SeriesEditor


_COLOURS = {
    **dict.fromkeys(("added", "new variant", "widened", "ported", "updated", "applies"), "green"),
    **dict.fromkeys(("merged", "blocked", "no patch", "skipped"), "yellow"),
    "conflict": "red",
    "upstream": "cyan",
}


def finish(
    bench: SeriesEditor,
    outcomes: Sequence[FixOutcome],
    *,
    dry_run: bool,
    as_json: bool,
    **more: object,
) -> list[Path]:
    """Write the draft, and report. Returns the files that changed."""
    changed = bench.draft.commit(dry_run=dry_run)
    if as_json:
        console.print_json({**report(bench, outcomes, changed, dry_run), **more})
    else:
        print_outcomes(bench.name, outcomes)
    if dry_run:
        note_dry_run(changed)
    return changed


def note_dry_run(changed: Sequence[Path]) -> None:
    names = ", ".join(map(short_path, changed)) or "nothing"
    console.note(f"This was a dry run. It would change {names}.")


def outcomes_as_json(outcomes: Sequence[FixOutcome]) -> list[dict[str, object]]:
    return [asdict(outcome) for outcome in outcomes]


def report(
    bench: SeriesEditor, outcomes: Sequence[FixOutcome], changed: Sequence[Path], dry_run: bool
) -> dict[str, object]:
    return {
        "project": bench.name,
        "revision": bench.draft.series.revision,
        "fixes": outcomes_as_json(outcomes),
        "changed": [path.relative_to(bench.draft.root).as_posix() for path in changed],
        "dry_run": dry_run,
    }


def print_outcomes(project: str, outcomes: Sequence[FixOutcome], *, err: bool = False) -> None:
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
