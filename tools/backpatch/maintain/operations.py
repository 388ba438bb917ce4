"""The commands that need no checkout, each as one function. `names` are as a user types them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from .._util.words import Note
from ..errors import BackpatchError
from ..releases.selection import Release
from ..releases.stock_files import StockFiles
from ..targets.branches.repository import Repository
from ..tree import CopyKind
from ..workspace import Fix, Workspace
from .arguments import select
from .draft import SeriesDraft
from .drop import DropResult, drop
from .editor import FixOutcome, SeriesEditor
from .exporting import Export, make_export, write_export
from .importing import attach_probe, describe_fix, group_by_fix, import_patches
from .incoming import Choices, Incoming, read_commits, read_source
from .init import start_project
from .porting import port_fixes, survey_releases
from .stock_probes import probe_check
from .upstream_tags import ReleaseTags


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


def add_to_series(
    workspace: Workspace,
    sources: Sequence[str],
    stock_files: StockFiles,
    note: Note,
    choices: Choices,
    *,
    release: str | None = None,
    clone: Path | None = None,
    probe: Path | None = None,
    dry_run: bool = False,
) -> SeriesUpdate:
    """With `clone`, the sources are commits. With no source, only describe `choices.fix_id`."""
    if not sources and not choices.fix_id:
        raise BackpatchError("Name a patch, or with --id, a fix to describe.")
    known = [fix.id for project in workspace.projects.values() for fix in project.series.fixes]
    names = [release, choices.fix_id if choices.fix_id in known else None]
    selection = select(workspace, list(filter(None, names)), with_fixes=True)
    draft, outcomes = SeriesDraft(selection.project), list[FixOutcome]()
    opened = Repository(clone) if clone else nullcontext()
    with opened as repository, closing(SeriesEditor(draft, stock_files, note)) as editor:
        patches: list[Incoming] = []
        for source in sources:
            patches += (
                read_commits(repository, source) if repository else read_source(source, stock_files)
            )
        for text in (text for incoming in patches for text in incoming.patch.notes):
            note(f"warning: {text}")
        if len(patches) > 1 and not choices.fix_id and (probe or choices.title):
            raise BackpatchError("--probe and --title are for one fix. Add that patch by itself.")
        if patches and not (draft.lock or selection.specifiers):
            raise BackpatchError(
                "No release is locked yet. Name the one that the patches were written against: "
                f"--release {editor.name}==VERSION."
            )
        if patches:
            versions = editor.select_all(selection.specifiers)
            outcomes = import_patches(editor, patches, versions, choices)
            base = Version(outcomes[0].release)
            if len(versions) > 1:
                note(f"The newest release that fits is {base}. --release picks another.")
            if repository:
                tags = ReleaseTags(repository, draft.series)
                for fix_id, group in group_by_fix(patches, choices).items():
                    tags.record(draft, fix_id, (incoming.commit for incoming in group), base)
    fix_id = choices.fix_id or outcomes[0].fix
    if not patches:
        describe_fix(draft, fix_id, choices)
    if probe:
        attach_probe(draft, fix_id, probe)
    return SeriesUpdate(draft, outcomes, draft.commit(dry_run=dry_run))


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
