"""What `apply` and `revert` say about a folder."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from . import console

if TYPE_CHECKING:
    from ...targets.folder.outcome import FolderOutcome
    from ...targets.folder.session import Session

_WOULD = {"applied": "applies", "reverted": "would be reverted", "removed": "would be removed"}


@dataclass(frozen=True)
class FolderReport:
    folder: Path
    outcomes: Sequence[FolderOutcome]
    files: dict[str, str]  # path -> added, changed or deleted

    @classmethod
    def of(cls, session: Session, outcomes: Sequence[FolderOutcome]) -> FolderReport:
        files = {
            path: "deleted" if file is None else "changed" if session.disk.read(path) else "added"
            for path, file in session.changes().items()
        }
        return cls(session.root, outcomes, {} if any(o.stuck for o in outcomes) else files)


def print_reports(reports: Sequence[FolderReport], written: bool, as_json: bool) -> None:
    def state(outcome: FolderOutcome) -> str:
        return outcome.state if written else _WOULD.get(outcome.state, outcome.state)

    if as_json:
        folders = [
            {
                "folder": str(report.folder),
                "results": [{**o.to_json(), "state": state(o)} for o in report.outcomes],
                "files": report.files,
            }
            for report in reports
        ]
        console.print_json(
            {"written": written and any(r.files for r in reports), "folders": folders}
        )
        return
    for report in reports:
        width = max((len(outcome.name) for outcome in report.outcomes), default=0)
        for release, outcomes in groupby(report.outcomes, lambda outcome: outcome.release):
            console.say(f"{release} in {report.folder}" if release else f"In {report.folder}")
            for outcome in outcomes:
                detail = f": {outcome.detail}" if outcome.detail and not outcome.stuck else ""
                console.say(f"  {outcome.name:{width}}  {state(outcome)}{detail}")
                for line in (*outcome.placements, *(f"{p}: left out" for p in outcome.left_out)):
                    console.say(f"    {line}")
        if not any(outcome.stuck for outcome in report.outcomes):
            _print_files(report.files, written)


def _print_files(files: dict[str, str], written: bool) -> None:
    if not written:
        for path, change in files.items():
            console.say(f"  {change:8}{path}")
    counts = ", ".join(f"{n} {change}" for change, n in sorted(Counter(files.values()).items()))
    if not files:
        console.say("Nothing to change.")
    else:
        console.say(f"Files: {counts}." + ("" if written else " Nothing was written."))
