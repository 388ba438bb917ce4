"""Merges a patch file by file, then checks what came of it."""

from __future__ import annotations

from posixpath import basename, dirname, join

from ..tree import Changes, File, Overlay, Tree, net_changes
from .checks import problems
from .draft import Draft, with_markers
from .guesses import refuse_risky_guesses
from .hunks import EXACTLY, Splice
from .locating import Locator
from .names import NameChecks
from .phrases import repeated_lines, unfamiliar_phrases
from .result import MergeResult, Placement, Status
from .search import Search, clear_best, similarity
from .source import Source, decode, encode, newline_of, split_lines


def merge(base: Tree, changes: Changes, target: Tree, *, cautious: bool = True) -> MergeResult:
    """Carry `changes`, a patch's effect on `base`, over to `target`. Nothing is written.

    A caller that tests the result may turn off `cautious`. Then only signs of harm make a
    conflict, and not a guess that is often wrong or a spelling that the release does not use.
    """
    return _PatchMerge(base, net_changes(base, changes), target, cautious).run()


class _PatchMerge:
    def __init__(self, base: Tree, changes: Changes, target: Tree, cautious: bool) -> None:
        self.base, self.changes, self.target, self.cautious = base, changes, target, cautious
        self.search = Search(base, target)
        self.originals = {path: base.read(path) for path in changes}
        self.files: dict[str, File | None] = {}
        self.placements: list[Placement] = []
        self.drafts: dict[str, Draft] = {}
        self.homes: dict[str, str] = {}  # the target's path for a path of the base
        self.renames: dict[str, str] = {}  # of files of the target

    def run(self) -> MergeResult:
        renames = self._patch_renames()
        for path, patched in self.changes.items():
            original = self.originals[path]
            if original and patched:
                self._edit(path, original, patched)
            elif original and path not in renames:
                self._delete(path, original)
        for path, patched in self.changes.items():
            if patched and not self.originals[path] and path not in renames.values():
                self._add(path, patched)
        for old, new in renames.items():
            self._rename(old, new)
        if self.cautious:
            refuse_risky_guesses(self.drafts.values())
        self._write_drafts()
        self._check()
        self._write_drafts()
        self.placements += [_placement(s) for draft in self.drafts.values() for s in draft.splices]
        order = sorted(self.placements, key=lambda each: (each.base_path, each.base_line))
        return MergeResult(net_changes(self.target, self.files), tuple(order))

    def _report(self, path: str, status: Status, detail: str, base_path: str = "") -> None:
        self.placements.append(Placement(path, 0, status, detail, base_path or path, 0))

    def _home(self, path: str, original: File) -> str | None:
        home = path if self.target.read(path) else self.search.moved_file(path, original.data)
        if home:
            self.homes[path] = home
        return home

    def _edit(self, path: str, original: File, patched: File) -> None:
        home = self._home(path, original) or path
        current = self.target.read(home)
        if current and original.executable != patched.executable:
            status: Status = "upstream" if current.executable == patched.executable else "placed"
            self.files[home] = current = File(current.data, patched.executable)
            self._report(home, status, "the file's mode", path)
        if not current and original.data == patched.data:
            self._report(home, "conflict", "the release has no such file")
        elif any(b"\0" in file.data for file in (original, patched, current or patched)):
            self._edit_binary(path, home, original, patched, current)
        else:
            self._edit_text(path, home, original, patched)

    def _edit_binary(
        self, path: str, home: str, original: File, patched: File, current: File | None
    ) -> None:
        if original.data == patched.data:
            return
        if current and current.data == patched.data:
            self._report(home, "upstream", "already there", path)
        elif current and current.data == original.data:
            self.files[home] = File(patched.data, current.executable)
            self._report(home, "placed", EXACTLY, path)
        else:
            self._report(home, "conflict", "the release's binary file is not the base's", path)

    def _edit_text(self, path: str, home: str, original: File, patched: File) -> None:
        release = self.search.source(home)
        if self.target.read(home) and self.search.data(home) == patched.data != original.data:
            self._report(home, "upstream", "already there", path)
            return
        old, new = decode(original.data), decode(patched.data)
        if release.lines and newline_of(old) != (newline := newline_of(release.text)):
            old, new = (text.replace("\r\n", "\n").replace("\n", newline) for text in (old, new))
        splices = Locator(Source(path, old), release, self.search).splices(Source(path, new))
        for splice in splices:
            self._draft(splice.release).add(splice)
        if _unfinished(old) != _unfinished(new) and self.target.read(home):
            draft = self._draft(release)
            status: Status = "upstream" if draft.unfinished == _unfinished(new) else "placed"
            self._report(home, status, "the line break that ends the file", path)
            draft.unfinished = _unfinished(new)

    def _draft(self, release: Source) -> Draft:
        if release.path not in self.drafts:
            unfinished = _unfinished(decode(self.search.data(release.path)))
            self.drafts[release.path] = Draft(release, unfinished=unfinished)
        return self.drafts[release.path]

    def _delete(self, path: str, original: File) -> None:
        home = self._home(path, original)
        current = self.target.read(home) if home else None
        if not home or not current:
            self._report(path, "upstream", "the file is already gone")
        elif current.data == original.data:
            self.files[home] = None
            self._report(home, "placed", "the file is deleted", path)
        else:
            self._clash(home, current, b"", "the patch deletes a file that the release changed")

    def _add(self, path: str, patched: File) -> None:
        home = self._new_home(path)
        current = self.target.read(home)
        if current and current.data == patched.data:
            self._report(home, "upstream", "already there", path)
        elif current:
            self._clash(home, current, patched.data, "the release has another file of this name")
        elif b"\0" in patched.data or not patched.data:
            self.files[home] = patched
            self._report(home, "placed", "as a new file", path)
        else:
            self.files[home] = patched
            self.drafts[home] = Draft.of_new_file(home, Source(path, decode(patched.data)))
            self.drafts[home].unfinished = _unfinished(decode(patched.data))

    def _new_home(self, path: str) -> str:
        """A new file follows its folder, if the release has all of that under another name."""
        folder = dirname(path)
        folders = {dirname(home) for old, home in self.homes.items() if dirname(old) == folder}
        if len(folders) != 1 or folder in folders or folder in self.search.folders:
            return path
        return join(folders.pop(), basename(path))

    def _clash(self, path: str, current: File, theirs: bytes, reason: str) -> None:
        if b"\0" not in current.data + theirs:
            ours, other = (Source(path, decode(data)) for data in (current.data, theirs))
            lines = with_markers(ours.lines, other.lines, newline_of(ours.text))
            self.files[path] = File(encode("".join(lines)), current.executable)
        self._report(path, "conflict", reason)

    def _patch_renames(self) -> dict[str, str]:
        """The files that the patch moves and the release edited, so that the edits move too."""
        added = {p: file for p, file in self.changes.items() if file and not self.originals[p]}
        renames: dict[str, str] = {}
        for path, original in self.originals.items():
            if (
                original
                and not self.changes[path]
                and self.target.read(path) not in (None, original)
            ):
                free = (p for p in added if p not in renames.values() and not self.target.read(p))
                scored = ((similarity(_lines(original), _lines(added[p])), p) for p in free)
                if b"\0" not in original.data and (new := clear_best(scored)):
                    renames[path] = new
        return renames

    def _rename(self, old: str, new: str) -> None:
        original, patched = self.originals[old], self.changes[new]
        assert original
        assert patched
        self._edit(old, original, patched)
        self.files[new], self.files[old] = Overlay(self.target, self.files).read(old), None
        self.renames[old] = new
        self._report(new, "placed", f"renamed from {old}", old)

    def _write_drafts(self) -> None:
        for path, draft in self.drafts.items():
            path = self.renames.get(path, path)
            current = Overlay(self.target, self.files).read(path)
            self.files[path] = File(draft.data(), bool(current and current.executable))

    def _check(self) -> None:
        """Files with a conflict are left out: a missing hunk would explain anything."""
        patched, merged = Overlay(self.base, self.changes), Overlay(self.target, self.files)
        drafts = list(self.drafts.values())
        drifted = any(each.detail != EXACTLY for draft in drafts for each in draft.splices)
        names = NameChecks(patched, merged, self.search, drifted, self.cautious, drafts)
        for draft in drafts:
            if draft.clean and draft.changed:
                found = [*problems(draft), *names.problems(draft)]
                if drifted and self.cautious:
                    found += [*unfamiliar_phrases(draft), *repeated_lines(draft)]
                draft.blame(found)


def _placement(splice: Splice) -> Placement:
    path, hunk, detail = splice.release.path, splice.hunk, splice.detail
    if path != hunk.base.path:
        detail += f" (moved from {hunk.base.path})"
    line = splice.span.start + 1 if splice.release.lines else 0
    return Placement(path, line, splice.status, detail, hunk.base.path, hunk.old.start + 1)


def _unfinished(text: str) -> bool:
    return bool(text) and not text.endswith("\n")


def _lines(file: File) -> list[str]:
    return split_lines(decode(file.data))
