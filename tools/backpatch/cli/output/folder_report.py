"""What `apply` and `revert` say about a folder."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from . import console

if TYPE_CHECKING:
    from ...targets.folder.outcome import FolderOutcome, FolderReport

_WOULD = {
    "applied": "applies",
    **{word: f"would be {word}" for word in ("updated", "removed", "reverted")},
}


def print_reports(reports: Sequence[FolderReport], written: bool, as_json: bool) -> None:
    def state(outcome: FolderOutcome) -> str:
        word = str(outcome.state)
        return word if written else _WOULD.get(word, word)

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
        for release, outcomes in groupby(report.outcomes, lambda outcome: outcome.release):
            console.say(f"{release} in {report.folder}" if release else f"In {report.folder}")
            rows = []
            for outcome in outcomes:
                rows.append([outcome.name, state(outcome), "" if outcome.stuck else outcome.detail])
                left_out = (f"{path}: left out" for path in outcome.left_out)
                remarks = (*map(str, outcome.placements), *outcome.remarks, *left_out)
                rows += [[line] for remark in remarks for line in remark.split("\n")]
            console.print_table([], rows, indent=2)
        if not report.stuck:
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
