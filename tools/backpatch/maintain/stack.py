"""A release with fixes laid on it one after another."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from packaging.version import Version

from ..diff import FilePatch, Message, Patch, apply_patch, format_patch, is_applied
from ..diff.names import quote_name
from ..errors import BackpatchError, Finding
from ..planning.shipped_files import is_side_file
from ..tree import Changes, Overlay, Tree
from ..workspace import Fix
from ..workspace.bundles import bundle_files
from .editor import SeriesEditor


@dataclass(frozen=True)
class StackedFix:
    """One fix's effect on the tree beneath it."""

    message: Message
    before: Tree
    changes: Changes
    carried: tuple[FilePatch, ...] = ()  # for files that the release does not publish

    @property
    def after(self) -> Tree:
        return Overlay(self.before, self.changes)

    def as_patch(self) -> bytes:
        rest = b"".join(line for file in self.carried for line in _section(file))
        return format_patch(self.message, self.before, self.changes) + rest


class FixStack:
    def __init__(self, bench: SeriesEditor, version: Version) -> None:
        self.version = version
        self.source = bench.source(version)
        wanted = [fix for fix in bench.draft.series.fixes if fix.wants_patch(version)]
        self.bundle: Changes = bundle_files(bench.draft.project, version, wanted)
        self.bottom: Tree = Overlay(self.source, self.bundle)
        self.layers: dict[str, StackedFix] = {}
        self.tree: Tree = self.bottom

    def push(self, fix_id: str, layer: StackedFix) -> None:
        self.layers[fix_id] = layer
        every = {path: file for each in self.layers.values() for path, file in each.changes.items()}
        self.tree = Overlay(self.bottom, every)

    def fit(self, patch: Patch) -> tuple[Patch, tuple[FilePatch, ...]]:
        """The part of `patch` that this release can take, and the rest."""
        made: set[str | None] = set()
        carried = []
        for file in patch.files():
            path = file.old_path
            if path and not file.may_create and path not in made and not self.tree.read(path):
                if self.source.leaves_out(path):
                    carried.append(file)
                    continue
                self.source.borrow(path)
            made.add(file.new_path)
        return patch.map_files(lambda file: None if file in carried else file), tuple(carried)

    def attempt(self, patch: Patch) -> StackedFix:
        """The layer that `patch` makes on top. Raises a Finding unless it applies exactly."""
        fitted, carried = self.fit(patch)
        for path in fitted.paths():
            if (own := self.source.own_path(path)) != path:
                raise Finding(f"{patch.name}: the release keeps {path} as {own}")
        if not fitted.paths():
            paths = ", ".join(patch.paths())
            raise Finding(
                f"{patch.name}: the release has none of the files that it changes: {paths}"
            )
        return StackedFix(
            patch.commits[0].message, self.tree, apply_patch(fitted, self.tree), carried
        )

    def layer_of(self, patch: Patch) -> StackedFix | None:
        """Like `attempt`, with None for a patch that conflicts or is already there."""
        try:
            return None if self.has(patch) else self.attempt(patch)
        except Finding:
            return None

    def has(self, patch: Patch) -> bool:
        """Whether the patch's result is there. Upstream's tests and notes need not match."""
        fitted, _ = self.fit(patch.relocated(self.source.own_path))
        code = fitted.map_files(lambda file: None if is_side_file(file.path) else file)
        return bool(fitted.paths()) and is_applied(code if code.paths() else fitted, self.tree)


def stack_of(
    bench: SeriesEditor,
    version: Version,
    fixes: Sequence[Fix] | None = None,
    instead: Mapping[str, Patch] | None = None,
) -> FixStack:
    """The release with those of `fixes` that apply. `instead` stands in for stored patches."""
    stack = FixStack(bench, version)
    for fix in bench.draft.series.fixes if fixes is None else fixes:
        variant = fix.variant(version)
        patch = (instead or {}).get(fix.id) or (variant and bench.draft.patch(variant))
        if patch and (layer := stack.layer_of(patch)):
            stack.push(fix.id, layer)
    return stack


def _section(file: FilePatch) -> Iterator[bytes]:
    """A file's part of a patch, with nothing to check it against."""
    if file.binary or not (file.hunks or file.move):
        raise BackpatchError(
            f"The patch changes {file.path}, which the release does not publish, in a way that "
            f"cannot be stored without it. Add the patch with --exclude {file.path}."
        )
    old, new = quote_name(f"a/{file.old_path}"), quote_name(f"b/{file.path}")
    yield b"diff --git %s %s\n" % (old, new)
    if file.new_path is None:
        yield b"deleted file mode 100644\n"
    elif file.move:
        for word, path in (("from", file.old_path), ("to", file.new_path)):
            yield f"{file.move} {word} ".encode() + quote_name(path or "") + b"\n"
    if file.hunks:
        tab = b"\t" * (" " in file.path)
        yield b"--- %s\n+++ %s\n" % (old + tab, new + tab if file.new_path else b"/dev/null")
    for hunk in file.hunks:
        sides = (hunk.old_start, len(hunk.old)), (hunk.new_start, len(hunk.new))
        yield b"@@ -%s +%s @@\n" % tuple(b"%d,%d" % (at + bool(n), n) for at, n in sides)
        for tag, line in hunk.lines:
            ending = b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n"
            yield tag.encode() + line + ending
