"""Turning other people's patches into fixes of a series."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from ..diff import Message, Patch, apply_patch, locate, strip_paths
from ..errors import BackpatchError, Finding
from ..planning.file_kinds import is_side_file
from ..planning.shipped_files import matches
from ..tree import net_changes
from ..workspace import BugStatus
from . import naming, variants
from .draft import SeriesDraft
from .editor import FixOutcome, SeriesEditor
from .incoming import Incoming, public_link
from .merging import layer_remarks, merge_onto
from .needs import note_needs
from .stack import FixStack, StackedFix


@dataclass(frozen=True)
class Choices:
    """What the user said, where the patches would otherwise decide."""

    fix_id: str | None = None
    title: str | None = None
    affects: str | None = None
    links: tuple[str, ...] = ()
    strip: int | None = None
    directory: str = ""
    exclude: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Arrival:
    """A fix's patches, laid on a release."""

    fix_id: str
    layer: StackedFix
    remarks: tuple[str, ...]


def import_patches(
    bench: SeriesEditor, patches: Sequence[Incoming], versions: Sequence[Version], choices: Choices
) -> list[FixOutcome]:
    """Add the patches for the newest of `versions` that takes them all."""
    groups = _grouped(patches, choices)
    version, arrivals = _find_base(bench, groups, versions, choices)
    draft, stack, outcomes = bench.draft, FixStack(bench, version), []
    for fix_id in _order(draft, groups):
        if fix_id in groups:
            outcomes.append(_store(draft, stack, arrivals[fix_id], groups[fix_id], choices))
            stack.push(fix_id, arrivals[fix_id].layer)
        else:
            _lay_stored(draft, stack, fix_id)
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
    known, block = draft.series.fix(fix_id).links, draft.text.fix(fix_id)
    every = list(dict.fromkeys((*known, *map(public_link, choices.links), *links)))
    values = {"title": choices.title, "links": every, "affects": choices.affects}
    for key, value in values.items():
        if value and value != block.get(key):
            draft.text.set(block, key, value)


def _grouped(patches: Sequence[Incoming], choices: Choices) -> dict[str, list[Incoming]]:
    if choices.fix_id:
        return {choices.fix_id: list(patches)}
    groups: dict[str, list[Incoming]] = {}
    for incoming in patches:
        subject = naming.message_for([incoming.patch.commits[0].message], "").subject
        groups[naming.unused(naming.fix_id_for(incoming.stem, subject), groups)] = [incoming]
    return groups


def _order(draft: SeriesDraft, groups: dict[str, list[Incoming]]) -> list[str]:
    """Known fixes keep their place in the series, and new ones go last."""
    return list(dict.fromkeys([*(fix.id for fix in draft.series.fixes), *groups]))


def _lay_stored(draft: SeriesDraft, stack: FixStack, fix_id: str) -> None:
    variant = draft.series.fix(fix_id).variant(stack.version)
    if variant and (layer := stack.layer_of(draft.patch(variant))):
        stack.push(fix_id, layer)


def _find_base(
    bench: SeriesEditor,
    groups: dict[str, list[Incoming]],
    versions: Sequence[Version],
    choices: Choices,
) -> tuple[Version, dict[str, _Arrival]]:
    failures = []
    mergeable = any(incoming.parent for group in groups.values() for incoming in group)
    for merging in (False, True) if mergeable else (False,):
        for version in sorted(versions, reverse=True):
            stack, arrivals = FixStack(bench, version), dict[str, _Arrival]()
            try:
                for fix_id in _order(bench.draft, groups):
                    if fix_id in groups:
                        arrivals[fix_id] = _arrive(stack, fix_id, groups[fix_id], choices, merging)
                        stack.push(fix_id, arrivals[fix_id].layer)
                    else:
                        _lay_stored(bench.draft, stack, fix_id)
            except Finding as finding:
                failures.append(((merging, len(arrivals)), version, finding))
            else:
                return version, arrivals
    _, version, furthest = max(failures, key=lambda failure: failure[0])
    where = f"{bench.name} {version}" if len(versions) == 1 else f"any locked release. On {version}"
    raise Finding(
        f"Nothing was added, as the patches do not all go into {where}:\n{furthest}\n"
        "Name the release that they were written against with --release, then run "
        "`backpatch port`. --exclude leaves a file out."
    )


def _arrive(
    stack: FixStack, fix_id: str, group: Sequence[Incoming], choices: Choices, merging: bool
) -> _Arrival:
    before, remarks, layers = stack.tree, [], []
    for incoming in group:
        patch = _located(stack, incoming, choices).relocated(stack.source.own_path)
        if dropped := [
            p for p in patch.paths() if p in stack.bundle or matches(p, choices.exclude)
        ]:
            remarks.append(f"left out, as excluded or bundled: {', '.join(dropped)}")
            patch = _without(patch, dropped)
        if patch.paths():
            layer, placements = _layer(stack, patch, incoming if merging else None)
            remarks += placements
            layers.append(layer)
            stack.tree = layer.after
    changes = net_changes(before, {p: f for layer in layers for p, f in layer.changes.items()})
    if not changes:
        raise BackpatchError(f"{group[0].patch.name} changes nothing, so nothing was added.")
    if not any(stack.source.is_in_package(path) or not is_side_file(path) for path in changes):
        remarks.append("it changes only tests or documents, which a wheel seldom holds")
    commits = [commit.message for incoming in group for commit in incoming.patch.commits]
    message = _titled(naming.message_for(commits, fix_id), choices.title)
    carried = tuple(file for layer in layers for file in layer.carried)
    return _Arrival(fix_id, StackedFix(message, before, changes, carried), tuple(remarks))


def _without(patch: Patch, paths: Sequence[str]) -> Patch:
    return patch.map_files(lambda file: None if file.path in paths else file)


def _titled(message: Message, title: str | None) -> Message:
    return replace(message, subject=title) if title else message


def _located(stack: FixStack, incoming: Incoming, choices: Choices) -> Patch:
    strip = incoming.patch.strip if choices.strip is None else choices.strip
    if choices.directory:
        patch = strip_paths(incoming.patch, 1 if strip is None else strip)
        return patch.relocated(lambda path: f"{choices.directory.strip('/')}/{path}")
    if strip is not None:
        return strip_paths(incoming.patch, strip, stack.tree)
    return locate(incoming.patch, stack.tree)


def _layer(
    stack: FixStack, patch: Patch, mergeable: Incoming | None
) -> tuple[StackedFix, list[str]]:
    """The patch's layer, and if it had to be merged, how."""
    if stack.has(patch):
        raise Finding(f"{patch.name}: its result is already there, in the release or another fix.")
    try:
        return stack.attempt(patch), []
    except Finding:
        if not (mergeable and mergeable.parent):
            raise
    base = StackedFix(Message(), mergeable.parent, apply_patch(patch, mergeable.parent))
    merged = merge_onto(stack, patch, base, stack.version)
    if not merged.result.clean:
        lines = [f"{patch.name} does not merge:", *map(str, merged.result.conflicts)]
        raise Finding("\n  ".join(lines))
    return merged.layer, ["merged three-way, so review it:", *map(str, merged.result.placements)]


def _store(
    draft: SeriesDraft,
    stack: FixStack,
    arrival: _Arrival,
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
    if fix.standing(version) in (BugStatus.UPSTREAM, BugStatus.UNAFFECTED):
        raise BackpatchError(
            f"{fix_id} is {fix.standing(version).value} on {release}, so a patch for it would "
            "never be used. Change the fix's `affects` or `upstream`, or pass --release or --id."
        )
    own = fix.variant(version)
    if own and (stored := stack.layer_of(draft.patch(own))):
        if stored.changes == layer.changes:
            return FixOutcome(fix_id, str(version), "unchanged", patch=own.file)
        raise BackpatchError(
            f"{fix_id} has another patch for {release}: {own.file}. Give this one its own name "
            f"with --id, or change that one with `backpatch edit {release}`."
        )
    file = variants.record(draft, fix_id, stack, layer)
    shared = any(variant.file == file for variant in fix.variants) and not own
    result = "added" if is_new else "widened" if shared else "new variant"
    remarks = (*arrival.remarks, *layer_remarks(layer, note_needs(draft, fix_id, stack)))
    return FixOutcome(fix_id, str(version), result, patch=file, remarks=remarks)
