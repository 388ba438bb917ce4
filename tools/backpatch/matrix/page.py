"""A report as one HTML page, with no script and nothing to fetch."""

from __future__ import annotations

from collections.abc import Iterator
from html import escape
from pathlib import Path
from urllib.parse import quote

from .results import Cell, MatrixReport, ProjectTable, Run

_FAILURES_SHOWN = 3
_PATCH_LINES = {"+": "added", "-": "removed", "@": "place"}


def format_page(report: MatrixReport) -> bytes:
    style = Path(__file__).with_name("page.css").read_text(encoding="utf-8")
    index, count = report.shard
    shard = f" (shard {index} of {count})" if count > 1 else ""
    parts = [
        '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">",
        f"<title>backpatch matrix</title><style>\n{style}</style></head><body><main>",
        f'<h1>backpatch matrix{shard}</h1><p class="summary">{escape(report.summary)}</p>',
        "<p>Proved means that the probe fails on the stock release with the fix's symptom, and "
        "passes on the patched wheel. Upstream means that it passes on stock. Open a cell for "
        "its evidence.</p>",
        *(part for table in report.tables() for part in _table(report, table)),
        "</main>",
        *(part for cell in report.cells for part in _details(report, cell)),
        "</body></html>\n",
    ]
    return "\n".join(parts).encode(errors="replace")


def _table(report: MatrixReport, table: ProjectTable) -> Iterator[str]:
    yield f'<h2>{escape(table.project)}</h2><div class="grid"><table><tr><th>Release</th>'
    yield from (f'<th scope="col">{escape(fix)}</th>' for fix in table.fixes)
    yield "</tr>"
    for release, row in table.rows.items():
        yield f'<tr><th scope="row">{escape(release)}</th>'
        for fix in table.fixes:
            links = "<br>".join(_link(report, cell) for cell in row.get(fix, ()))
            yield f"<td>{links}</td>" if links else '<td class="none">&middot;</td>'
        yield "</tr>"
    yield "</table></div><dl>"
    for fix in table.fixes:
        notes = [note for note in report.fixes if (note.project, note.id) == (table.project, fix)]
        yield f"<dt>{escape(fix)}</dt><dd>{escape(notes[0].symptom)}</dd>"
        for note in notes:
            yield f'<dd class="quiet">{escape(note.scope_of(report.cells_of(note)))}</dd>'
    yield "</dl>"


def _link(report: MatrixReport, cell: Cell) -> str:
    kind = cell.verdict.name.lower()
    return f'<a class="{kind}" href="#{_anchor(cell)}">{escape(report.label(cell))}</a>'


def _details(report: MatrixReport, cell: Cell) -> Iterator[str]:
    title = escape(f"{cell.fix} on {cell.project} {cell.release}")
    # A link to a missing anchor closes the panel without scrolling the page.
    yield f'<section id="{_anchor(cell)}"><a class="close" href="#-">Close</a><h2>{title}</h2>'
    yield f'<p><span class="{cell.verdict.name.lower()}">{escape(report.label(cell))}</span></p>'
    yield f'<p class="reason">{escape(cell.reason)}</p>'
    yield f'<p class="quiet">{escape(report.note(cell).scope_of([cell]))}</p>'
    for side, run in cell.runs.items():
        yield from _run(side, run)
    if cell.patch:
        lines = (
            f'<span class="{_PATCH_LINES.get(line[:1], "")}">{escape(line)}</span>'
            for line in cell.patch.split("\n")
        )
        yield f"<h3>Patch: {escape(cell.patch_file)}</h3><pre>" + "\n".join(lines) + "</pre>"
    yield "</section>"


def _run(side: str, run: Run) -> Iterator[str]:
    yield f"<h3>{side.capitalize()}: {escape(run.summary.splitlines()[0])}</h3>"
    if run.file:
        digest = f"<br>SHA-256 {escape(run.sha256)}" if run.sha256 else ""
        yield f"<p><code>{escape(run.origin)}{digest}</code></p>"
    if run.measured:
        yield "<pre>" + escape("\n".join(run.measured)) + "</pre>"
    failures = [escape(f"{failure.test}\n{failure.message}") for failure in run.failures]
    yield from (f"<pre>{failure}</pre>" for failure in failures[:_FAILURES_SHOWN])
    if rest := failures[_FAILURES_SHOWN:]:
        yield _folded(f"{len(rest)} more", "\n\n".join(rest))
    if run.log_tail:
        yield _folded("End of the log", escape(run.log_tail))


def _folded(title: str, markup: str) -> str:
    return f"<details><summary>{title}</summary><pre>{markup}</pre></details>"


def _anchor(cell: Cell) -> str:
    card = f"/{quote(cell.machine.card.replace(' ', '-'))}" if cell.machine else ""
    return escape(f"{cell.project}/{cell.release}/{cell.fix}{card}")
