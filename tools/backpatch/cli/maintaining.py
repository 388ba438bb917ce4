"""What the commands that change a workspace share."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from ..errors import BackpatchError
from . import options
from .output import console

if TYPE_CHECKING:
    from packaging.version import Version

    from ..maintain.draft import SeriesDraft
    from ..maintain.editor import SeriesEditor
    from ..maintain.porting import ProbeCheck
    from ..workspace import Fix


def open_editor(draft: SeriesDraft) -> SeriesEditor:
    from ..maintain.editor import SeriesEditor

    bench = SeriesEditor(draft, options.current_stock_files(), console.note)
    click.get_current_context().call_on_close(bench.close)
    return bench


def probe_check(bench: SeriesEditor, python: str | None) -> ProbeCheck:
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
                console.note(f"The probe of {fix.id} was not run: {error}")
            complaints.add(str(error))
            return False

    return passes
