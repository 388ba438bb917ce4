"""`init`, `lock`, `port`, `drop` and `export`, each as one function. `names` are as typed."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from ..releases.selection import Release
from ..releases.stock_files import StockFiles
from ..tree import CopyKind
from ..workspace import Workspace
from .arguments import select
from .draft import SeriesDraft
from .drop import DropResult, drop
from .editor import FixOutcome, SeriesEditor
from .exporting import Export, make_export, write_export
from .init import start_project
from .locking import lock_releases
from .porting import port_fixes
from .stock_probes import probe_check

Note = Callable[[str], None]


@dataclass(frozen=True)
class SeriesUpdate:
    draft: SeriesDraft
    outcomes: Sequence[FixOutcome]
    changed: Sequence[Path]
    versions: Sequence[Version] = ()  # those that were newly locked, or ported to


def init_series(
    root: Path, wanted: Requirement, stock_files: StockFiles, note: Note, *, builtin: bool = False
) -> SeriesUpdate:
    name = canonicalize_name(wanted.name)
    draft = start_project(root, name, wanted.specifier, with_fixes=builtin)
    with closing(SeriesEditor(draft, stock_files, note)) as editor:
        if wanted.specifier and not draft.lock:
            editor.lock(wanted.specifier)
        return SeriesUpdate(draft, [], draft.commit(), list(draft.lock))


def lock_series(
    workspace: Workspace,
    names: Sequence[str],
    stock_files: StockFiles,
    note: Note,
    *,
    python: str | None = None,
    no_probes: bool = False,
    dry_run: bool = False,
) -> SeriesUpdate:
    selection = select(workspace, names)
    with closing(SeriesEditor(SeriesDraft(selection.project), stock_files, note)) as editor:
        probe = None if no_probes else probe_check(editor, python)
        new, outcomes = lock_releases(editor, selection.specifiers, probe)
        return SeriesUpdate(editor.draft, outcomes, editor.draft.commit(dry_run=dry_run), new)


def port_series(
    workspace: Workspace,
    names: Sequence[str],
    stock_files: StockFiles,
    note: Note,
    *,
    python: str | None = None,
    no_probes: bool = False,
    dry_run: bool = False,
) -> SeriesUpdate:
    selection = select(workspace, names, with_fixes=True)
    with closing(SeriesEditor(SeriesDraft(selection.project), stock_files, note)) as editor:
        versions = editor.select_all(selection.specifiers)
        probe = None if no_probes else probe_check(editor, python)
        outcomes = port_fixes(editor, versions, selection.fix_ids or None, probe)
        return SeriesUpdate(editor.draft, outcomes, editor.draft.commit(dry_run=dry_run), versions)


def drop_from_series(
    workspace: Workspace, names: Sequence[str], *, upstream: bool = False, dry_run: bool = False
) -> tuple[SeriesUpdate, DropResult]:
    selection = select(workspace, names, with_fixes=True)
    draft = SeriesDraft(selection.project)
    result = drop(draft, selection.fix_ids, selection.specifiers, upstream=upstream)
    return SeriesUpdate(draft, result.outcomes, draft.commit(dry_run=dry_run)), result


def export_release(
    release: Release,
    stock_files: StockFiles,
    folder: Path,
    fix_ids: Collection[str] = (),
    form: CopyKind | None = None,
) -> Export:
    export = make_export(release, stock_files, release.fix_ids(fix_ids), form)
    if export.patches or (folder / "series").exists():
        write_export(release, export, folder)
    return export
