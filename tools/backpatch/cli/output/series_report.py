"""What the commands that change a workspace say about each fix."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from . import console
from .hints import short_path

if TYPE_CHECKING:
    from ...maintain.draft import SeriesDraft
    from ...maintain.editor import FixOutcome, SeriesUpdate


def print_update(
    update: SeriesUpdate, dry_run: bool, as_json: bool, more_json: Mapping[str, object]
) -> None:
    if as_json:
        common = update_as_json(update.draft, update.outcomes, update.changed, dry_run)
        console.print_json({**common, **more_json})
    else:
        print_outcomes(update.draft.project.name, update.outcomes)
    if dry_run:
        note_dry_run(update.changed)


def note_dry_run(changed: Sequence[Path]) -> None:
    names = ", ".join(map(short_path, changed)) or "nothing"
    console.note(f"This was a dry run. It would change {names}.")


def outcomes_as_json(outcomes: Sequence[FixOutcome]) -> list[dict[str, object]]:
    return [asdict(outcome) for outcome in outcomes]


def update_as_json(
    draft: SeriesDraft, outcomes: Sequence[FixOutcome], changed: Sequence[Path], dry_run: bool
) -> dict[str, object]:
    return {
        "project": draft.project.name,
        "revision": draft.series.revision,
        "fixes": outcomes_as_json(outcomes),
        "changed": [path.relative_to(draft.root).as_posix() for path in changed],
        "dry_run": dry_run,
    }


def print_outcomes(project: str, outcomes: Sequence[FixOutcome], *, err: bool = False) -> None:
    from ...maintain.editor import SeriesChange

    first_seen: dict[object, str] = {}
    for release, group in groupby(outcomes, lambda outcome: outcome.release):
        own = list(group)
        counts = Counter(outcome.result for outcome in own)
        title = f"{project} {release}"
        if len(own) > 3 or SeriesChange.WAITING in counts:
            title += ": " + ", ".join(f"{count} {result}" for result, count in counts.items())
        console.say(title, bold=True, err=err)
        rows = []
        for outcome in own:
            if outcome.result != SeriesChange.WAITING:
                detail = ", ".join(filter(None, (outcome.patch, outcome.detail)))
                rows.append([outcome.fix, outcome.result, detail])
                rows += [[line] for line in _remarks(outcome, first_seen)]
        console.print_table([], rows, indent=2, err=err)


def _remarks(outcome: FixOutcome, first_seen: dict[object, str]) -> list[str]:
    """A conflict that differs from an earlier release's only in line numbers is told once."""
    text = "\n".join(outcome.remarks)
    first = first_seen.setdefault((outcome.fix, re.sub(r":\d+", "", text)), outcome.release)
    if text and outcome.needs_person and first != outcome.release:
        return [f"as on {first}"]
    return text.splitlines()
