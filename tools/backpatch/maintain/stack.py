"""A release with fixes laid on it one after another, as the planner judges them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from packaging.version import Version

from ..diff import FilePatch, Message, Patch, format_file_patch, format_patch
from ..errors import BackpatchError, Finding
from ..planning.applied_patches import put_in, take_out
from ..planning.file_kinds import is_optional, may_be_left_out
from ..planning.planner import Planner
from ..planning.shipped_files import ForOtherCopies, ShippedFiles
from ..tree import Changes, CopyKind, Overlay, Tree
from ..workspace import BugStatus, Fix, PatchFile
from ..workspace.bundles import bundle_files
from .editor import SeriesEditor
from .source import ReleaseSource


@dataclass(frozen=True)
class StackedFix:
    """One fix's effect on the tree beneath it."""

    message: Message
    before: Tree
    changes: Changes
    carried: tuple[FilePatch, ...] = ()  # the parts of its patch that this release does not take

    @property
    def after(self) -> Tree:
        return Overlay(self.before, self.changes)

    def as_patch(self) -> bytes:
        for file in self.carried:
            if file.binary or not (file.hunks or file.move):
                raise BackpatchError(
                    f"The patch changes {file.path}, which the release does not publish, in a way "
                    f"that cannot be stored without it. Add the patch with --exclude {file.path}."
                )
        rest = b"".join(map(format_file_patch, self.carried))
        return format_patch(self.message, self.before, self.changes) + rest


class FixStack:
    def __init__(self, editor: SeriesEditor, version: Version) -> None:
        self.version = version
        self.source = editor.source(version)
        self._draft, project = editor.draft, editor.draft.project
        wanted = [fix for fix in project.series.fixes if has_bug(fix, version)]
        self.bundle: Changes = bundle_files(project, version, wanted)
        self.files = _SourceFiles(self.source)
        self.planner = Planner(
            project, version, self.source, CopyKind.SDIST, self.files, self._read
        )
        self.planner.lay(self.bundle)
        self.tree = self.planner.tree
        self.layers: dict[str, StackedFix] = {}
        self._tried: dict[tuple[int, str], Changes | None] = {}  # by what lay beneath, and patch

    def push(self, fix_id: str, layer: StackedFix) -> None:
        self.layers[fix_id] = layer
        self.planner.lay(layer.changes, fix_id)
        self.tree = self.planner.tree

    def stored_layer(self, fix: Fix) -> StackedFix | None:
        """What the fix's patch for this release makes on top, if it has one that applies."""
        variant = fix.variant(self.version)
        return self.layer_of(self._draft.patch(variant)) if variant else None

    def push_stored(self, fix: Fix, instead: Patch | None = None) -> None:
        if layer := self.layer_of(instead) if instead else self.stored_layer(fix):
            self.push(fix.id, layer)

    def fit(self, patch: Patch) -> tuple[Patch, tuple[FilePatch, ...]]:
        """The part of `patch` that is for files of this release, and the rest."""
        return self.files.split(patch, self.tree)

    def attempt(self, patch: Patch) -> StackedFix:
        """The layer that `patch` makes on top. Raises a Finding unless it applies exactly."""
        return self.layer(patch, *put_in(patch, self.files, self.tree))

    def layer(self, patch: Patch, changes: Changes, left_out: Sequence[str]) -> StackedFix:
        carried = tuple(file for file in patch.files() if set(file.paths()) & set(left_out))
        return StackedFix(patch.commits[0].message, self.tree, changes, carried)

    def layer_of(self, patch: Patch) -> StackedFix | None:
        """Like `attempt`, with None for a patch that conflicts or is already there."""
        try:
            return None if self.has(patch) else self.attempt(patch)
        except Finding:
            return None

    def has(self, patch: Patch) -> bool:
        """Whether the patch's result is there."""
        return bool(take_out(patch.relocated(self.source.own_path), self.files, self.tree))

    def takes_alone(self, patches: Iterable[Patch]) -> bool:
        """Whether the release takes these patches, with no other fix beneath them.

        Each step is remembered, since a long chain of needs is asked about once for each link.
        """
        changes = self.bundle
        for patch in patches:
            if (key := (id(changes), patch.sha256)) not in self._tried:
                self._tried[key] = self._with_patch(changes, patch)
            if (more := self._tried[key]) is None:
                return False
            changes = more
        return True

    def _with_patch(self, changes: Changes, patch: Patch) -> Changes | None:
        try:
            return {**changes, **put_in(patch, self.files, Overlay(self.source, changes))[0]}
        except Finding:
            return None

    def _read(self, variant: PatchFile) -> Patch:
        patch = self._draft.patch(variant)
        return patch if self.version in variant.releases else patch.relocated(self.source.own_path)


class _SourceFiles(ShippedFiles):
    """Adapts patches to a release's source, which may be put together from several of its files."""

    def __init__(self, source: ReleaseSource) -> None:
        super().__init__(source.series, CopyKind.SDIST, source)
        self._source = source

    def adapt_patch(self, patch: Patch, tree: Tree) -> tuple[Patch, tuple[str, ...]]:
        fitted, unpublished = self.split(patch, tree)
        for path in fitted.paths():
            if (own := self._source.own_path(path)) != path:
                raise Finding(f"{patch.name}: the release keeps {path} as {own}")
        if not fitted.paths():
            paths = ", ".join(patch.paths())
            is_side = all(is_optional(self.series, path) for path in patch.paths())
            raise (ForOtherCopies if is_side else Finding)(
                f"{patch.name}: the release has none of the files that it changes: {paths}"
            )
        return fitted, tuple(file.path for file in unpublished)

    def split(self, patch: Patch, tree: Tree) -> tuple[Patch, tuple[FilePatch, ...]]:
        made: set[str | None] = set()
        carried = []
        for file in patch.files():
            path = file.old_path
            if path and not file.may_create and path not in made and not tree.read(path):
                may_have_moved = path.endswith(".py") and not may_be_left_out(path)
                if self._source.leaves_out(path) and not (
                    may_have_moved and self._held_as(patch, path)
                ):
                    carried.append(file)
                    continue
                self._source.borrow(path)
            made.add(file.new_path)
        return patch.map_files(lambda file: None if file in carried else file), tuple(carried)


def has_bug(fix: Fix, version: Version) -> bool:
    """By the series' word. A release with only a part of the fix can take a patch for the rest."""
    return fix.bug_status(version) in (BugStatus.AFFECTED, BugStatus.PARTIAL)


def stack_of(
    editor: SeriesEditor,
    version: Version,
    fixes: Sequence[Fix] | None = None,
    instead: Mapping[str, Patch] | None = None,
) -> FixStack:
    """The release with those of `fixes` that apply. `instead` stands in for stored patches."""
    stack = FixStack(editor, version)
    for fix in editor.draft.series.fixes if fixes is None else fixes:
        stack.push_stored(fix, (instead or {}).get(fix.id))
    return stack
