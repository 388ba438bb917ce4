"""Turning other people's patches into fixes of a series."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from packaging.version import Version

from ..errors import BackpatchError
from ..workspace import BugStatus
from ..workspace.advisories import parse_advisory
from . import naming, variants
from .arrival import Arrival, find_base, fix_order, lay_stored
from .bundle_use import note_bundles
from .draft import SeriesDraft
from .editor import FixOutcome, SeriesChange, SeriesEditor
from .incoming import Choices, Incoming, public_link
from .lint import new_mistakes
from .merging import layer_remarks
from .needs import note_needs
from .stack import FixStack


def import_patches(
    editor: SeriesEditor, patches: Sequence[Incoming], versions: Sequence[Version], choices: Choices
) -> list[FixOutcome]:
    """Add the patches for the newest of `versions` that takes them all."""
    groups = group_by_fix(patches, choices)
    version, arrivals = find_base(editor, groups, versions, choices)
    draft, stack, outcomes = editor.draft, FixStack(editor, version), []
    for fix_id in fix_order(draft, groups):
        if fix_id in groups:
            outcomes.append(_store(draft, stack, arrivals[fix_id], groups[fix_id], choices))
            stack.push(fix_id, arrivals[fix_id].layer)
        else:
            lay_stored(draft, stack, fix_id)
    return outcomes


def attach_probe(draft: SeriesDraft, fix_id: str, file: Path) -> Path:
    """Copy a pytest file into the workspace as the fix's probe, unless it is there already."""
    fix, matrix = draft.series.fix(fix_id), draft.project.matrix_folder
    if matrix.resolve() in file.resolve().parents:
        name = file.resolve().relative_to(matrix.resolve()).as_posix()
    else:
        own = f"probes/test_{fix_id.replace('-', '_').replace('.', '_')}.py"
        name = fix.probe.file if fix.probe else own
        if not fix.probe and draft.read(matrix / name) not in (None, file.read_bytes()):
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
    fix, table = draft.series.fix(fix_id), draft.text.fix(fix_id)
    values = {
        "title": choices.title,
        "links": list(dict.fromkeys((*fix.links, *map(public_link, choices.links), *links))),
        "advisories": list(
            dict.fromkeys((*fix.advisories, *map(parse_advisory, choices.advisories)))
        ),
        "affects": choices.affects,
    }
    for key, value in values.items():
        if value:
            draft.text.set(table, key, value)


def group_by_fix(patches: Sequence[Incoming], choices: Choices) -> dict[str, list[Incoming]]:
    if choices.fix_id:
        return {choices.fix_id: list(patches)}
    groups: dict[str, list[Incoming]] = {}
    for incoming in patches:
        subject = naming.message_for([incoming.patch.commits[0].message], "").subject
        groups[naming.unused(naming.fix_id_for(incoming.stem, subject), groups)] = [incoming]
    return groups


def _store(
    draft: SeriesDraft,
    stack: FixStack,
    arrival: Arrival,
    group: Sequence[Incoming],
    choices: Choices,
) -> FixOutcome:
    fix_id, layer, version = arrival.fix_id, arrival.layer, stack.version
    is_new = all(fix.id != fix_id for fix in draft.series.fixes)
    if is_new:
        draft.text.add_fix({"id": fix_id, "title": layer.message.subject})
    links = [*(each.link for each in group if each.link), *naming.links_in(layer.message.body)]
    describe_fix(draft, fix_id, choices, links)
    fix = draft.series.fix(fix_id)
    release = f"{draft.series.project}=={version}"
    if fix.bug_status(version) in (BugStatus.UPSTREAM, BugStatus.UNAFFECTED):
        raise BackpatchError(
            f"{fix_id} is {fix.bug_status(version).value} on {release}, so a patch for it would "
            "never be used. Change the fix's `affects` or `upstream`, or pass --release or --id."
        )
    own = fix.variant(version)
    if own and (stored := stack.layer_of(draft.patch(own))):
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
    needs = note_needs(draft, fix_id, stack)
    bundles = note_bundles(draft, fix_id, version, layer)
    remarks = (*arrival.remarks, *layer_remarks(layer, needs), *bundles, *new_mistakes(layer))
    return FixOutcome(fix_id, str(version), result, patch=file, remarks=remarks)
