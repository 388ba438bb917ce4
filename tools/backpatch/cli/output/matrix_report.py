"""A matrix's report in the terminal."""

from __future__ import annotations

import shutil
import textwrap
from collections.abc import Iterator
from itertools import groupby

from packaging.version import Version

from ...matrix.results import Cell, FixNote, MatrixReport, ProbeVerdict, ProjectTable, Tier
from . import console

_MOST_COLUMNS = 5


def print_report(report: MatrixReport) -> None:
    for table in report.tables():
        if len(table.fixes) <= _MOST_COLUMNS:
            rows = (
                [release, *(_entry(report, row.get(fix, [])) or "-" for fix in table.fixes)]
                for release, row in table.rows.items()
            )
            console.print_table([table.project, *table.fixes], rows)
        else:
            console.print_table([table.project, "releases", "result"], _ranges(report, table))
        console.say()
    for note in report.fixes:
        if cells := report.cells_of(note):
            _print_evidence(note, cells)
    console.say(report.summary)


def _entry(report: MatrixReport, cells: list[Cell]) -> str:
    return ", ".join(dict.fromkeys(map(report.label, cells)))


def _ranges(report: MatrixReport, table: ProjectTable) -> Iterator[list[str]]:
    """A row for each run of releases on which a fix has one result."""
    releases = sorted(table.rows, key=Version)
    for fix in table.fixes:
        entries = {name: _entry(report, table.rows[name].get(fix, [])) for name in releases}
        for entry, group in groupby(entries, entries.__getitem__):
            names = list(group)
            span = f"{len(names)} from {names[0]} to {names[-1]}"
            if entry:
                yield [fix, span if len(names) > 2 else ", ".join(names), entry]


def _print_evidence(note: FixNote, cells: list[Cell]) -> None:
    """What ran, one proof as a sample, and every cell that needs a reason."""
    console.say(f"{note.id} (GPU)" if note.tier is Tier.GPU else note.id, bold=True)
    if any(cell.runs for cell in cells):
        _print_wrapped(note.scope_of(cells))
    for cell in [cell for cell in cells if cell.verdict is ProbeVerdict.PROVED][-1:]:
        assert cell.stock
        assert cell.patched
        symptom = cell.stock.failures[0].message.partition("\n")[0]
        _print_wrapped(f"Stock {cell.stock.origin}: {cell.stock.summary}, as in: {symptom}")
        _print_wrapped(f"Patched {cell.patched.origin}: {cell.patched.summary}.")
        for figure in cell.patched.measured:
            _print_wrapped(f"Measured: {figure}")
    for cell in cells:
        if cell.verdict not in (ProbeVerdict.PROVED, ProbeVerdict.UPSTREAM):
            reason = f"{cell.release}: {cell.verdict.value}: {cell.reason}"
            console.say(textwrap.indent(reason, "  "))
            for side, run in cell.runs.items():
                if run.log and cell.is_finding(strict=False):
                    console.say(f"    {side} log: {run.log}")
    console.say()


def _print_wrapped(text: str) -> None:
    width = min(shutil.get_terminal_size((100, 0)).columns, 100) - 2
    whole_words = textwrap.TextWrapper(
        width, "", "  ", break_long_words=False, break_on_hyphens=False
    )
    console.say(textwrap.indent(whole_words.fill(text), "  "))
