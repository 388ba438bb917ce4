"""Other people's patches, one after another, of which each may have been made without the rest."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, takewhile
from operator import eq

from ..tree import File, Overlay, Tree, net_changes
from .application import Application, try_patch
from .conflict import Conflict
from .formatting import diff_lines
from .lines import split_lines
from .model import Hunk, Patch


class PatchQueue:
    def __init__(self, earlier: Iterable[Tree], *, fuzz: bool = False) -> None:
        """`earlier` are the states that the files have been in, the stock one first."""
        self.earlier = list(earlier)
        self._uncombined: list[Tree] = []  # what each combined patch made of its own base
        self.remarks: list[str] = []  # on the last patch, for a person to review
        self._fuzz = fuzz

    def apply(self, patch: Patch, tree: Tree) -> dict[str, File | None]:
        """What `patch` changes in `tree`. Raises Conflict unless all of it fits."""
        self.remarks = []
        try:
            return self._exactly(patch, tree)
        except Conflict as conflict:
            for base in chain([tree], self._other_bases(patch, tree)) if self._fuzz else ():
                with suppress(Conflict):
                    return self._moved(patch, Application(patch, base, fuzz=True), base, tree)
            raise conflict from None

    def _exactly(self, patch: Patch, tree: Tree) -> dict[str, File | None]:
        try:
            direct = Application(patch, tree)
        except Conflict:
            for base in self._other_bases(patch, tree):
                if _has_old_lines(patch, base) and (run := try_patch(patch, base)):
                    return self._moved(patch, run, base, tree)
            raise
        changes = net_changes(tree, direct.changes)
        # An earlier patch may have changed the context, and left only a look-alike to match.
        stock = self.earlier[0] if self.earlier else tree
        run = try_patch(patch, stock) if direct.offsets else None
        if run and run.fit() > direct.fit():
            moved = self._moved(patch, run, stock, tree)
            if moved != changes:
                return moved
        self.remarks = []
        return changes

    def _other_bases(self, patch: Patch, tree: Tree) -> Iterator[Tree]:
        """Those that differ in the patch's files: the stock one, then the latest first."""
        seen = {tuple(map(tree.read, patch.paths()))}
        for base in (*self.earlier[:1], *self.earlier[:0:-1], *self._uncombined[::-1]):
            if (files := tuple(map(base.read, patch.paths()))) not in seen:
                seen.add(files)
                yield base

    def _moved(
        self, patch: Patch, run: Application, base: Tree, tree: Tree
    ) -> dict[str, File | None]:
        """What the patch did to `base`, done to `tree`."""
        changes, remarks = {}, list(run.fuzzy_places)
        for path, file in net_changes(base, run.changes).items():
            old, now = base.read(path), tree.read(path)
            if now not in (old, file):
                file = _combined(patch.name, path, old, now, file)
                remarks.append(f"{path}: combined with an earlier patch's changes to other lines")
            changes[path] = file
        if base is not tree:  # the next patch may have been made on this one alone
            self._uncombined.append(Overlay(base, run.changes))
        self.remarks = remarks
        return net_changes(tree, changes)


def _has_old_lines(patch: Patch, tree: Tree) -> bool:
    """A quick way to rule a tree out, as a long queue has many."""
    first = next(patch.files(), None)
    found = tree.read(first.old_path) if first and first.old_path else None
    if not (first and found):
        return True
    text = found.data.replace(b"\r", b"")
    return all(b"".join(hunk.old).replace(b"\r", b"") in text for hunk in first.hunks)


def _combined(
    name: str, path: str, base: File | None, ours: File | None, theirs: File | None
) -> File:
    """`base` with both sides' changes, which must be to different lines or else the same."""
    if not (base and ours and theirs) or b"\0" in base.data:
        raise Conflict(name, path, "an earlier patch also changes this file as a whole")
    lines, result, done = split_lines(base.data), list[bytes](), 0
    previous = None
    both = {*_edits(lines, ours), *_edits(lines, theirs)}
    for edit in sorted(both, key=lambda edit: (edit.old_start, len(edit.old))):
        # Nothing says in which order two insertions at one place would go.
        shares_place = previous and previous.old_start == edit.old_start and not edit.old
        result += lines[done : edit.old_start]
        if edit.old_start < done or shares_place or (result and not result[-1].endswith(b"\n")):
            problem = (
                f"an earlier patch also changes line {edit.old_start + 1} of the unpatched file"
            )
            raise Conflict(name, path, problem)
        result += edit.new
        previous, done = edit, edit.old_start + len(edit.old)
    executable = ours.executable if theirs.executable == base.executable else theirs.executable
    return File(b"".join(result + lines[done:]), executable)


def _edits(old: list[bytes], file: File) -> list[Hunk]:
    new = split_lines(file.data)
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    hunks = diff_lines(old[head : len(old) - tail], new[head : len(new) - tail], context=0)
    return [Hunk(head + hunk.old_start, 0, hunk.lines) for hunk in hunks]


def _shared_start(old: list[bytes], new: list[bytes]) -> int:
    return len(list(takewhile(bool, map(eq, old, new))))
