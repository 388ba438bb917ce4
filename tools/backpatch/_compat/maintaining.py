"""In release 0.1.0 the command line opened, wrote and reported a series itself, with these."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import click

from ..cli import options
from ..cli.output import console, series_report
from ..maintain.draft import SeriesDraft
from ..maintain.editor import FixOutcome, SeriesEditor, SeriesUpdate
from ..planning.planner import Step


def step_as_json(step: Step) -> dict[str, object]:
    return step.to_json()


def open_bench(draft: SeriesDraft) -> SeriesEditor:
    editor = SeriesEditor(draft, options.current_stock_files(), console.note)
    click.get_current_context().call_on_close(editor.close)
    return editor


def finish(
    bench: SeriesEditor,
    outcomes: Sequence[FixOutcome],
    *,
    dry_run: bool,
    as_json: bool,
    **more: object,
) -> list[Path]:
    changed = bench.draft.commit(dry_run=dry_run)
    series_report.print_update(SeriesUpdate(bench.draft, outcomes, changed), dry_run, as_json, more)
    return changed


def report(
    bench: SeriesEditor, outcomes: Sequence[FixOutcome], changed: Sequence[Path], dry_run: bool
) -> dict[str, object]:
    return series_report.update_as_json(bench.draft, outcomes, changed, dry_run)
