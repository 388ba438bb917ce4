"""A report's fix-by-release tables as Markdown."""

from __future__ import annotations

import re
from collections.abc import Iterable

from .results import Cell, MatrixReport

_MARKUP = re.compile(r"([\\`*_\[\]<>|&~])")


def format_markdown(report: MatrixReport) -> bytes:
    machines = list(dict.fromkeys(cell.machine for cell in report.cells if cell.machine))

    def entry(cell: Cell) -> str:
        label = _text(report.label(cell))
        return f"**{label}** ({machines.index(cell.machine) + 1})" if cell.machine else label

    lines = ["# Fixes by release", ""]
    for table in report.tables():
        lines += [f"## {_text(table.project)}", "", _row(["Release", *map(_text, table.fixes)])]
        lines.append(_row(["---"] * (1 + len(table.fixes))))
        for release, row in table.rows.items():
            entries = (", ".join(map(entry, row.get(fix, ()))) or "-" for fix in table.fixes)
            lines.append(_row([_text(release), *entries]))
        lines.append("")
    if machines:
        lines += ["## GPUs", ""]
        lines += [f"{number}. {_text(str(machine))}" for number, machine in enumerate(machines, 1)]
        lines.append("")
    return "\n".join([*lines, f"{_text(report.summary)}.\n"]).encode(errors="replace")


def _row(entries: Iterable[str]) -> str:
    return f"| {' | '.join(entries)} |"


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\1", " ".join(text.split()))
