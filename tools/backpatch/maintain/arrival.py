"""Finding the release that other people's patches go into, and what each does there."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

from packaging.version import Version

from ..diff import Message, Patch, apply_patch, locate, strip_paths
from ..diff.anchoring import with_headings
from ..diff.queue import PatchQueue
from ..errors import BackpatchError, Finding
from ..planning.applied_patches import put_in
from ..planning.file_kinds import is_side_file, matches
from ..tree import Overlay, Tree, net_changes
from . import naming
from .draft import SeriesDraft
from .editor import SeriesEditor
from .incoming import Choices, Incoming
from .merging import merge_onto
from .stack import FixStack, StackedFix

Groups = Mapping[str, Sequence[Incoming]]  # each fix's patches


@dataclass(frozen=True)
class Arrival:
    """A fix's patches, laid on a release."""

    layer: StackedFix
    remarks: tuple[str, ...]
    links: tuple[str, ...]


class _Method(IntEnum):
    """Every release is tried with one before any is tried with the next."""

    EXACT = 0
    FUZZ = 1
    MERGE = 2


def fix_order(draft: SeriesDraft, groups: Groups) -> list[str]:
    """Known fixes keep their place in the series, and new ones go last."""
    return list(dict.fromkeys([*(fix.id for fix in draft.series.fixes), *groups]))


def find_base(
    editor: SeriesEditor, groups: Groups, versions: Sequence[Version], choices: Choices
) -> tuple[Version, dict[str, Arrival]]:
    """The newest of `versions` that takes all the patches."""
    methods, failures = [_Method.EXACT], []
    if choices.fuzz:
        methods.append(_Method.FUZZ)
    if any(incoming.parent for group in groups.values() for incoming in group):
        methods.append(_Method.MERGE)
    for method in methods:
        for version in sorted(versions, reverse=True):
            attempt = _Attempt(FixStack(editor, version), choices, method)
            try:
                attempt.lay_all(editor.draft, groups)
            except Finding as finding:
                failures.append(((method, len(attempt.arrivals)), version, finding))
            else:
                return version, attempt.arrivals
    _, version, furthest = max(failures, key=lambda failure: failure[0])
    where = (
        f"{editor.name} {version}" if len(versions) == 1 else f"any locked release. On {version}"
    )
    fuzz = "" if choices.fuzz else " --fuzz ignores outer context, as GNU patch does."
    raise Finding(
        f"Nothing was added, as the patches do not all go into {where}:\n{furthest}\n"
        "Name the release that they were written against with --release, then run "
        f"`backpatch port`. --exclude leaves a file out.{fuzz}"
    )


class _Attempt:
    def __init__(self, stack: FixStack, choices: Choices, method: _Method) -> None:
        self.arrivals: dict[str, Arrival] = {}
        self._stack, self._choices, self._method = stack, choices, method
        self._queue = PatchQueue([], fuzz=choices.fuzz and method >= _Method.FUZZ)

    def lay_all(self, draft: SeriesDraft, groups: Groups) -> None:
        for fix_id in fix_order(draft, groups):
            if fix_id in groups:
                self.arrivals[fix_id] = self._arrive(fix_id, groups[fix_id])
                self._stack.push(fix_id, self.arrivals[fix_id].layer)
            else:
                self._queue.earlier.append(self._stack.tree)
                self._stack.push_stored(draft.series.fix(fix_id))

    def _arrive(self, fix_id: str, group: Sequence[Incoming]) -> Arrival:
        stack, choices = self._stack, self._choices
        before, remarks, layers = stack.tree, [], []
        for incoming in group:
            patch, parent = self._in_release_paths(incoming)
            dropped = [p for p in patch.paths() if p in stack.bundle or matches(p, choices.exclude)]
            if dropped:
                remarks.append(f"left out, as excluded or bundled: {', '.join(dropped)}")
                patch = patch.without(dropped)
            if patch.paths():
                self._queue.earlier.append(stack.tree)
                layer, placements = self._layer(patch, parent)
                remarks += placements
                layers.append(layer)
                stack.tree = layer.after
        changes = net_changes(before, {p: f for layer in layers for p, f in layer.changes.items()})
        if not changes:
            raise BackpatchError(f"{group[0].patch.name} changes nothing, so nothing was added.")
        if not any(stack.source.is_in_package(path) or not is_side_file(path) for path in changes):
            remarks.append("it changes only tests or documents, which a wheel seldom holds")
        commits = [commit.message for incoming in group for commit in incoming.patch.commits]
        message = naming.message_for(commits, fix_id)
        message = replace(message, subject=choices.title or message.subject)
        carried = tuple(file for layer in layers for file in layer.carried)
        links = (*(each.link for each in group if each.link), *naming.links_in(message.body))
        return Arrival(StackedFix(message, before, changes, carried), tuple(remarks), links)

    def _in_release_paths(self, incoming: Incoming) -> tuple[Patch, Tree | None]:
        """The patch, and the files that it was written against if they are known."""
        patch = self._located(incoming).relocated(self._stack.source.own_path)
        parent = incoming.parent
        if parent is None:
            return patch, None
        pairs = zip(strip_paths(incoming.patch).paths(), patch.paths())
        moves = {old: new for old, new in pairs if old != new}
        moved = {new: parent.read(old) for old, new in moves.items()}
        parent = Overlay(parent, {**dict.fromkeys(moves), **moved})
        return with_headings(patch, parent), parent

    def _located(self, incoming: Incoming) -> Patch:
        choices, tree = self._choices, self._stack.tree
        strip = incoming.patch.strip if choices.strip is None else choices.strip
        if choices.directory:
            patch = strip_paths(incoming.patch, 1 if strip is None else strip)
            return patch.relocated(lambda path: f"{choices.directory.strip('/')}/{path}")
        if strip is not None:
            return strip_paths(incoming.patch, strip, tree)
        return locate(incoming.patch, tree)

    def _layer(self, patch: Patch, parent: Tree | None) -> tuple[StackedFix, list[str]]:
        """The patch's layer, and what a person should review in it."""
        stack = self._stack
        if stack.has(patch):
            raise Finding(
                f"{patch.name}: its result is already there, in the release or another fix."
            )
        try:
            changes, left_out = put_in(patch, stack.files, stack.tree, self._queue.apply)
            return stack.layer(patch, changes, left_out), self._queue.remarks
        except Finding:
            if self._method is not _Method.MERGE or parent is None:
                raise
        base = StackedFix(Message(), parent, apply_patch(patch, parent))
        merged = merge_onto(stack, patch, base, stack.version)
        if not merged.result.clean:
            lines = [f"{patch.name} does not merge:", *map(str, merged.result.conflicts)]
            raise Finding("\n  ".join(lines))
        placements = map(str, merged.result.placements)
        return merged.layer, ["merged three-way, so review it:", *placements]
