"""A report as one HTML page, with no script and nothing to fetch."""

from __future__ import annotations

from collections.abc import Iterator
from html import escape
from pathlib import Path

from .results import Cell, MatrixReport, Run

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
        *_grids(report),
        "</main>",
        *(part for cell in report.cells for part in _details(report, cell)),
        "</body></html>\n",
    ]
    return "\n".join(parts).encode(errors="replace")


def _grids(report: MatrixReport) -> Iterator[str]:
    for project, (fixes, rows) in report.grids().items():
        yield f'<h2>{escape(project)}</h2><div class="grid"><table><tr><th>Release</th>'
        yield from (f'<th scope="col">{escape(fix)}</th>' for fix in fixes)
        yield "</tr>"
        for release, cells in rows.items():
            yield f'<tr><th scope="row">{escape(release)}</th>'
            for fix in fixes:
                if cell := cells.get(fix):
                    link = f'class="{cell.verdict.name.lower()}" href="#{_anchor(cell)}"'
                    yield f"<td><a {link}>{escape(report.label(cell))}</a></td>"
                else:
                    yield '<td class="none">&middot;</td>'
            yield "</tr>"
        yield "</table></div><dl>"
        for note in report.fixes:
            if note.project == project:
                yield f"<dt>{escape(note.id)}</dt><dd>{escape(note.symptom)}</dd>"
                yield f'<dd class="quiet">{escape(note.scope)}</dd>'
        yield "</dl>"


def _details(report: MatrixReport, cell: Cell) -> Iterator[str]:
    title = escape(f"{cell.fix} on {cell.project} {cell.release}")
    # A link to a missing anchor closes the panel without scrolling the page.
    yield f'<section id="{_anchor(cell)}"><a class="close" href="#-">Close</a><h2>{title}</h2>'
    yield f'<p><span class="{cell.verdict.name.lower()}">{escape(report.label(cell))}</span></p>'
    yield f'<p class="reason">{escape(cell.reason)}</p>'
    yield f'<p class="quiet">{escape(report.note(cell).scope)}</p>'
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
        yield f"<p><code>{escape(run.file)}<br>SHA-256 {escape(run.sha256)}</code></p>"
    failures = [escape(f"{failure.test}\n{failure.message}") for failure in run.failures]
    yield from (f"<pre>{failure}</pre>" for failure in failures[:_FAILURES_SHOWN])
    if rest := failures[_FAILURES_SHOWN:]:
        yield _folded(f"{len(rest)} more", "\n\n".join(rest))
    if run.log_tail:
        yield _folded("End of the log", escape(run.log_tail))


def _folded(title: str, markup: str) -> str:
    return f"<details><summary>{title}</summary><pre>{markup}</pre></details>"


def _anchor(cell: Cell) -> str:
    return escape(f"{cell.project}/{cell.release}/{cell.fix}")
