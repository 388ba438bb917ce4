"""Turning other people's patches into fixes of a series."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing, nullcontext
from pathlib import Path

from packaging.version import Version

from ..errors import BackpatchError
from ..planning.file_kinds import excluded
from ..releases.stock_files import StockFiles
from ..targets.branches.repository import Repository
from ..workspace import BugStatus, Workspace
from ..workspace.advisories import parse_advisory
from . import naming, variants
from .arguments import select
from .arrival import Arrival, find_base, fix_order
from .draft import SeriesDraft
from .editor import FixOutcome, SeriesChange, SeriesEditor, SeriesUpdate
from .incoming import Choices, Incoming, public_link, read_commits, read_source
from .review import review_fix
from .stack import FixStack
from .upstream_tags import ReleaseTags


def add_to_series(
    workspace: Workspace,
    sources: Sequence[str],
    stock_files: StockFiles,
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
    with opened as repository, closing(SeriesEditor(draft, stock_files)) as editor:
        patches: list[Incoming] = []
        for source in sources:
            patches += (
                read_commits(repository, source) if repository else read_source(source, stock_files)
            )
        for incoming in list(patches):
            paths = incoming.patch.paths()
            if len(patches) > 1 and 0 < len(excluded(paths, choices.exclude)) == len(paths):
                editor.note(f"Skipped {incoming.patch.name}: all of it is excluded.")
                patches.remove(incoming)
        for text in (text for incoming in patches for text in incoming.patch.notes):
            editor.note(f"warning: {text}")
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
                editor.note(f"The newest release that fits is {base}. --release picks another.")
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


def import_patches(
    editor: SeriesEditor, patches: Sequence[Incoming], versions: Sequence[Version], choices: Choices
) -> list[FixOutcome]:
    """Add the patches for the newest of `versions` that takes them all."""
    groups = group_by_fix(patches, choices)
    version, arrivals = find_base(editor, groups, versions, choices)
    draft, stack, outcomes = editor.draft, FixStack(editor, version), []
    for fix_id in fix_order(draft, groups):
        if fix_id in groups:
            outcomes.append(_store(draft, stack, fix_id, arrivals[fix_id], choices))
            stack.push(fix_id, arrivals[fix_id].layer)
        else:
            stack.push_stored(draft.series.fix(fix_id))
    return outcomes


def attach_probe(draft: SeriesDraft, fix_id: str, file: Path) -> Path:
    """Copy a pytest file into the workspace as the fix's probe, unless it is there already."""
    fix, matrix = draft.series.fix(fix_id), draft.project.matrix_folder
    if matrix.resolve() in file.resolve().parents:
        name = file.resolve().relative_to(matrix.resolve()).as_posix()
    else:
        own = f"probes/test_{fix_id.replace('-', '_').replace('.', '_')}.py"
        taken = {p.file for other in draft.series.fixes if other != fix for p in other.probes}
        replaced = fix.probe.file if fix.probe and fix.probe.file not in taken else None
        name = replaced or own
        if not replaced and draft.read(matrix / name) not in (None, file.read_bytes()):
            raise BackpatchError(f"{matrix / name} exists. Give that as --probe, or delete it.")
        draft.files[matrix / name] = file.read_bytes()
    if tables := draft.text.tables(fix_id, "probe"):
        draft.text.set(tables[0], "file", name)
    else:
        draft.text.add_probe(fix_id, {"file": name})
    return matrix / name


def describe_fix(
    draft: SeriesDraft, fix_id: str, choices: Choices, links: Sequence[str] = ()
) -> None:
    draft.extend_in_fix(fix_id, "links", [*map(public_link, choices.links), *links])
    draft.extend_in_fix(fix_id, "advisories", map(parse_advisory, choices.advisories))
    if choices.title:
        draft.set_in_fix(fix_id, "title", choices.title)
    if choices.affects:
        draft.set_in_fix(fix_id, "affects", choices.affects)


def group_by_fix(patches: Sequence[Incoming], choices: Choices) -> dict[str, list[Incoming]]:
    if choices.fix_id:
        return {choices.fix_id: list(patches)}
    groups: dict[str, list[Incoming]] = {}
    for incoming in patches:
        subject = naming.message_for([incoming.patch.commits[0].message], "").subject
        groups[naming.unused(naming.fix_id_for(incoming.stem, subject), groups)] = [incoming]
    return groups


def _store(
    draft: SeriesDraft, stack: FixStack, fix_id: str, arrival: Arrival, choices: Choices
) -> FixOutcome:
    layer, version = arrival.layer, stack.version
    is_new = all(fix.id != fix_id for fix in draft.series.fixes)
    if is_new:
        draft.text.add_fix({"id": fix_id, "title": layer.message.subject})
    describe_fix(draft, fix_id, choices, arrival.links)
    fix = draft.series.fix(fix_id)
    release = f"{draft.series.project}=={version}"
    if fix.bug_status(version) in (BugStatus.UPSTREAM, BugStatus.UNAFFECTED):
        raise BackpatchError(
            f"{fix_id} is {fix.bug_status(version).value} on {release}, so a patch for it would "
            "never be used. Change the fix's `affects` or `upstream`, or pass --release or --id."
        )
    own = fix.variant(version)
    if own and (stored := stack.stored_layer(fix)):
        if stored.changes == layer.changes:
            return FixOutcome(fix_id, str(version), SeriesChange.UNCHANGED, patch=own.file)
        raise BackpatchError(
            f"{fix_id} has another patch for {release}: {own.file}. Give this one its own name "
            f"with --id, or change that one with `backpatch edit {release}`."
        )
    file = variants.record(draft, fix_id, stack, layer)
    shared = any(variant.file == file for variant in fix.variants) and not own
    result = SeriesChange.WIDENED if shared else SeriesChange.NEW_VARIANT
    if is_new:
        result = SeriesChange.ADDED
    remarks = (*arrival.remarks, *review_fix(draft, fix_id, stack, layer))
    return FixOutcome(fix_id, str(version), result, patch=file, remarks=remarks)
