"""`lock` and `port`. Both run probes on stock, as a release may have a fix in its own way."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing

from packaging.version import Version

from ..errors import BackpatchError
from ..matrix.interpreter import Interpreter
from ..matrix.runner import passes_on_stock
from ..releases.stock_files import StockFiles
from ..workspace import Fix, Workspace
from .arguments import select
from .draft import SeriesDraft
from .editor import SeriesEditor, SeriesUpdate
from .porting import ProbeCheck, port_fixes, survey_releases


def lock_series(
    workspace: Workspace,
    names: Sequence[str],
    stock_files: StockFiles,
    *,
    python: str | None = None,
    no_probes: bool = False,
    dry_run: bool = False,
) -> SeriesUpdate:
    selection = select(workspace, names)
    with closing(SeriesEditor(SeriesDraft(selection.project), stock_files)) as editor:
        probe = None if no_probes else probe_check(editor, python)
        known = set(editor.draft.lock)
        versions = sorted(
            {version for each in selection.specifiers for version in editor.lock(each)}
        )

        def passes(fix: Fix, version: Version) -> bool:
            is_settled = version in known and fix.variant(version) is not None
            return probe is not None and not is_settled and probe(fix, version)

        outcomes = survey_releases(editor, versions, passes)
        new = [version for version in versions if version not in known]
        return SeriesUpdate(editor.draft, outcomes, editor.draft.commit(dry_run=dry_run), new)


def port_series(
    workspace: Workspace,
    names: Sequence[str],
    stock_files: StockFiles,
    *,
    python: str | None = None,
    no_probes: bool = False,
    dry_run: bool = False,
) -> SeriesUpdate:
    selection = select(workspace, names, with_fixes=True)
    with closing(SeriesEditor(SeriesDraft(selection.project), stock_files)) as editor:
        versions = editor.select_all(selection.specifiers)
        probe = None if no_probes else probe_check(editor, python)
        outcomes = port_fixes(editor, versions, selection.fix_ids or None, probe)
        return SeriesUpdate(editor.draft, outcomes, editor.draft.commit(dry_run=dry_run), versions)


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
