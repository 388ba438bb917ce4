"""Running a fix's probe on a stock release, to learn whether it has the fix in its own way."""

from __future__ import annotations

from packaging.version import Version

from ..errors import BackpatchError
from ..matrix.interpreter import Interpreter
from ..matrix.runner import passes_on_stock
from ..workspace import Fix
from .editor import SeriesEditor
from .porting import ProbeCheck


def probe_check(editor: SeriesEditor, python: str | None) -> ProbeCheck:
    """`python` is the interpreter whose packages the probes use. None is this one."""
    if python:
        Interpreter.survey(python)  # a Python that was asked for must work
    complaints = set()

    def passes(fix: Fix, version: Version) -> bool:
        if fix.probe is None or version not in fix.probe.releases:
            return False
        editor.note(f"Running the probe of {fix.id} on stock {editor.name} {version}.")
        try:
            return passes_on_stock(editor.draft.release(version), fix, editor.stock_files, python)
        except BackpatchError as error:
            if str(error) not in complaints:
                editor.note(f"The probe of {fix.id} was not run: {error}")
            complaints.add(str(error))
            return False

    return passes
