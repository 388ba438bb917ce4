"""Apply a patch to a tree, in memory."""

from __future__ import annotations

from dataclasses import replace

from ..errors import BackpatchError
from ..tree import File, Overlay, Tree, net_changes, path_problem
from .binary import apply_binary, has_id
from .conflict import Conflict, nearest_place
from .fuzz import place_with_fuzz
from .matching import Edit, Misfit, Text, edit_at, place
from .model import Commit, FilePatch, Patch
from .scopes import reversed_hunks


def apply_patch(patch: Patch, tree: Tree) -> dict[str, File | None]:
    """What `patch` changes in `tree`. Raises Conflict unless all of it fits."""
    return net_changes(tree, Application(patch, tree).changes)


def try_patch(patch: Patch, tree: Tree, undoing: bool = False) -> Application | None:
    """None unless all of it fits."""
    try:
        return Application(patch, tree, undoing)
    except Conflict:
        return None


def is_applied(patch: Patch, tree: Tree) -> bool:
    """Whether `tree` already holds the result of `patch`."""
    return undo_patch(patch, tree) is not None


def undo_patch(patch: Patch, tree: Tree) -> dict[str, File | None] | None:
    """The changes that take `patch` out of `tree` again, or None unless it is applied."""
    undone = try_patch(_reversed(patch), tree, undoing=True)
    redone = try_patch(patch, Overlay(tree, undone.changes)) if undone else None
    if not (undone and redone) or net_changes(tree, {**undone.changes, **redone.changes}):
        return None
    if again := try_patch(patch, tree):
        # It fits both ways, as where code repeats. The better fit says which side the tree is on.
        applied = not net_changes(tree, again.changes) or undone.fit() > again.fit()
    else:
        applied = not undone.blind
    return net_changes(tree, undone.changes) if applied else None


def _reversed(patch: Patch) -> Patch:
    def undo(file: FilePatch) -> FilePatch:
        if file.move == "copy":
            return FilePatch(file.new_path, None, move="rename")
        return FilePatch(
            file.new_path,
            file.old_path,
            tuple(reversed_hunks(file.hunks)),
            move=file.move,
            executable=file.was_executable,
            binary=file.binary[1:],
            old_id=file.new_id,
            new_id=file.old_id,
            rewrite=file.rewrite,
        )

    commits = (Commit(c.message, tuple(map(undo, c.files[::-1]))) for c in patch.commits[::-1])
    return replace(patch, commits=tuple(commits))


class Application:
    """One application of a patch: its `changes`, and how well it fitted."""

    def __init__(self, patch: Patch, tree: Tree, undoing: bool = False, fuzz: bool = False) -> None:
        self.fuzzy_places: list[str] = []
        self._fuzz = fuzz
        self.changes: dict[str, File | None] = {}
        self.blind = False  # a hunk was placed with nothing to check it against
        self._identified = self.offsets = self._matched = 0
        self._name, self._undoing = patch.name, undoing
        self._tree = Overlay(tree, self.changes)
        for path in patch.paths():
            if problem := path_problem(path):
                raise BackpatchError(f"{patch.name}: {path!r} {problem}, so the patch is refused")
        for commit in patch.commits:
            if len(patch.commits) > 1:
                self._name = f"{patch.name} ({commit.message.subject})"
            self._commit(commit)
        self._check_folders()

    def fit(self) -> tuple[int, int, int]:
        return self._identified, -self.offsets, self._matched

    def _commit(self, commit: Commit) -> None:
        # A commit's moves all read the files as they were before it, so two can swap names.
        sources = {
            f.old_path: self._tree.read(f.old_path) for f in commit.files if f.move and f.old_path
        }
        leaving = {f.old_path for f in commit.files if f.move == "rename"}
        written: dict[str, FilePatch] = {}
        for file in commit.files:
            path = file.old_path if file.move and file.old_path else file.path
            source = self._tree.read(path)
            if file.move and sources[path] and not _follows(file, written.get(path), source):
                source = sources[path]
            elif file.move:
                written.pop(path, None)
            elif file.rewrite and path in sources and path not in written:
                source = sources[path]
            elif file.old_path is None and path in leaving and path not in written:
                source = None
            result = self._file(file, path, source)
            if file.move and file.new_path:
                self._check_vacant(file, file.new_path, leaving)
            if file.move == "rename" and path not in written:
                self.changes[path] = None
            self.changes[file.path] = result
            written[file.path] = file

    def _check_vacant(self, file: FilePatch, path: str, leaving: set[str | None]) -> None:
        if path not in leaving and self._tree.read(path) is not None:
            problem = f"the patch would {file.move} {file.old_path} to here, but this file exists"
            hint = "  If it is meant to be replaced, make the patch without `git diff -B`."
            raise Conflict(self._name, path, problem, detail=hint)

    def _check_folders(self) -> None:
        for path, file in self.changes.items():
            parent = path.rpartition("/")[0]
            while file and parent:
                if self._tree.read(parent) is not None:
                    raise Conflict(self._name, path, f"{parent} is a file, not a folder")
                parent = parent.rpartition("/")[0]

    def _file(self, file: FilePatch, path: str, source: File | None) -> File | None:
        if source is None and file.old_path and not file.may_create:
            raise Conflict(self._name, path, "the patch changes this file, but it is not there")
        if source and (file.old_path is None or (file.may_create and source.data)):
            hint = ". To add to its top, give the hunk context lines" if file.may_create else ""
            raise Conflict(self._name, path, f"the patch creates this file, but it exists{hint}")
        old = source.data if source else b""
        identified = source is not None and has_id(old, file.old_id)
        self._identified += identified
        if file.binary:
            new = self._binary(file, path, old, identified or source is None)
        else:
            new = self._text(file, path, old, identified or source is None)
        if file.new_path is None:
            whole = file.move or (identified and not file.hunks)  # `git diff -D` gives only an id
            if new and not whole:
                problem = "the patch deletes this file, but it holds more than the patch expects"
                raise Conflict(self._name, path, problem)
            return None
        if identified and b"\r\n" in new and not has_id(new, file.new_id):
            # An editor may have put CRs on some of the added lines. The id can prove it.
            plain = new.replace(b"\r\n", b"\n")
            new = plain if has_id(plain, file.new_id) else new
        if file.doubt and not has_id(new, file.new_id):
            disproved = file.new_id and (identified or source is None)
            if disproved or file.doubt.needs_proof:
                raise BackpatchError(f"{self._name}: {path}: not applied: {file.doubt.reason}")
        kept = source is not None and source.executable
        return File(new, kept if file.executable is None else file.executable)

    def _binary(self, file: FilePatch, path: str, old: bytes, known: bool) -> bytes:
        new = apply_binary(file.binary[0], old) if known else None
        if new is None:
            raise Conflict(self._name, path, "this is not the binary file that the patch changes")
        if file.new_path and not has_id(new, file.new_id):
            raise BackpatchError(f"{self._name}: {path}: the binary data is damaged. Get it again")
        return new

    def _text(self, file: FilePatch, path: str, old: bytes, known: bool) -> bytes:
        if not file.hunks:
            return old
        text, shift = Text.of(old), 0
        edits: list[tuple[Edit, int]] = []
        for number, hunk in enumerate(file.hunks, 1):
            at = place(replace(hunk, heading="") if known else hunk, text, shift)
            if not hunk.old and not known:
                self.blind = True
                if file.old_id and not self._undoing:
                    at = Misfit(
                        "it has no context, and this is not the file that it was made from. "
                        "Make the patch with context lines"
                    )
            if isinstance(at, Misfit) and self._fuzz:
                floor = edits[-1][0].end if edits else 0
                if fuzzy := place_with_fuzz(hunk, text, shift, floor):
                    hunk, at = fuzzy.hunk, fuzzy.at
                    self.fuzzy_places.append(f"{path}: hunk {number} went in {fuzzy}")
            if isinstance(at, Misfit):
                where = f"hunk {number} of {len(file.hunks)} (line {hunk.old_start + 1})"
                if at.reason:
                    raise Conflict(self._name, path, f"{where} does not apply: {at.reason}", number)
                detail = "" if self._undoing else nearest_place(hunk, text, hunk.old_start + shift)
                if file.doubt:
                    detail += f"\n  The patch may be at fault: {file.doubt.reason}."
                raise Conflict(self._name, path, f"{where} does not match", number, detail)
            edits.append((edit_at(hunk, text, at, known), number))
            self.offsets += abs(at - hunk.old_start - shift)
            self._matched += len(hunk.old)
            shift = at - hunk.old_start
        return self._spliced(path, text.lines, edits)

    def _spliced(self, path: str, lines: list[bytes], edits: list[tuple[Edit, int]]) -> bytes:
        result: list[bytes] = []
        done = 0
        for edit, number in sorted(edits, key=lambda pair: (pair[0].start, pair[0].end)):
            if edit.start < done:
                problem = f"hunk {number} changes lines that another hunk changes"
                raise Conflict(self._name, path, problem, number)
            result += lines[done : edit.start]
            result += edit.lines
            done = edit.end
        result += lines[done:]
        if b"".join(result[:-1]).count(b"\n") < len(result) - 1:
            problem = "the patch and the file disagree about the newline at the end of the file"
            raise Conflict(self._name, path, problem)
        return b"".join(result)


def _follows(move: FilePatch, earlier: FilePatch | None, current: File | None) -> bool:
    """Whether a move starts from what `earlier` left, as when two diffs are joined together."""
    if earlier is None or current is None:
        return False
    if move.old_id:
        return has_id(current.data, move.old_id)
    return (
        move.move == "rename" and bool(earlier.old_path) and not (earlier.move or earlier.rewrite)
    )
