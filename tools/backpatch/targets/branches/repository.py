"""A git repository's objects and refs, through GitPython. The index is never opened."""

from __future__ import annotations

import hashlib
import os
import tempfile
from pathlib import Path
from typing import BinaryIO

from ..._util.atomic import write_file
from ...diff import Message
from ...errors import BackpatchError

LOG = ("log", "--no-show-signature", "--no-color", "--no-ext-diff", "--encoding=UTF-8")


def start_repository(git_folder: Path, head: str, setting: str) -> None:
    """Not `git init`, whose templates and defaults are the user's and could be anything."""
    config = f"[core]\n\trepositoryformatversion = 0\n\t{setting}\n"
    files = {"config": config, "objects/info/packs": "", "refs/.keep": "", "HEAD": f"ref: {head}\n"}
    for name, text in files.items():
        write_file(git_folder / name, text.encode())


class Repository:
    """Objects given to `add` stay in memory, and can be read, until `save` writes them."""

    def __init__(self, folder: Path, *, is_ours: bool = False) -> None:
        """`is_ours` says that backpatch made the repository."""
        try:
            from .git_process import GitProcess
        except ImportError:
            raise BackpatchError(f"Reading {folder} needs git. Install it on the PATH.") from None

        self.folder = folder
        self._git = GitProcess(folder.resolve(), is_ours)
        self._unsaved: dict[str, tuple[str, bytes]] = {}
        self._check()

    def __enter__(self) -> Repository:
        return self

    def __exit__(self, *error: object) -> None:
        self._git.clear_cache()

    def run(self, *arguments: str, stdin: BinaryIO | bytes | None = None) -> str:
        """The output of a git command that must succeed."""
        if isinstance(stdin, bytes):
            with tempfile.TemporaryFile() as stream:
                stream.write(stdin)
                stream.seek(0)
                return self.run(*arguments, stdin=stream)
        status, output, complaint = self._attempt(arguments, stdin)
        if status:
            command = arguments[2] if arguments[0] == "-c" else arguments[0]
            raise BackpatchError(f"git {command} failed in {self.folder}: {complaint}")
        return output

    def ends_of(self, revision: str) -> list[str]:
        """The id of a commit that a user named, or the two of a range OLD..NEW."""
        ends = []
        for end in revision.split("..", 1):
            if (commit := self.commit_of(end or "HEAD")) is None:
                raise BackpatchError(
                    f"{self.folder} has no commit '{end}'. Check the id, or fetch it first."
                )
            ends.append(commit)
        if len(ends) == 2 and not self.commits_between(*ends):
            raise BackpatchError(f"{revision} holds no commit. The older end goes first.")
        return ends

    def message_of(self, commit: str) -> Message:
        text = self.run(*LOG, "-1", "--format=%an <%ae>%x00%aD%x00%s%x00%b", commit, "--")
        author, date, subject, body = text.encode(errors="replace").decode().split("\0", 3)
        return Message(subject, body.replace("\r\n", "\n").strip("\n"), author, date)

    def commit_of(self, name: str) -> str | None:
        """The id of the commit that a ref or revision leads to, through any annotated tag."""
        verify = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
        status, output, _ = self._attempt(verify)
        return None if status else output

    def is_shallow(self) -> bool:
        return self.run("rev-parse", "--is-shallow-repository") == "true"

    def parent_of(self, commit: str) -> str | None:
        """The first parent. Without its parent, git shows a commit as adding every file."""
        parent = self.commit_of(f"{commit}^")
        if parent is None and b"\nparent " in self.read(commit).partition(b"\n\n")[0]:
            raise BackpatchError(
                f"{self.folder} is a shallow clone that lacks the parent of {commit[:12]}, so what "
                "that commit changes is unknown. Run `git fetch --deepen 1` there."
            )
        return parent

    def refs(self, prefix: str, merged_into: str | None = None) -> list[str]:
        """The names under a prefix such as refs/tags/, without it."""
        only = [f"--merged={merged_into}"] if merged_into else []
        listed = self.run("for-each-ref", "--format=%(refname)", *only, prefix)
        return [name.removeprefix(prefix) for name in listed.split("\n") if name]

    def commits_between(self, base: str, tip: str) -> list[str]:
        """The commits that `tip` has and `base` lacks, newest first."""
        return self.run("rev-list", "--topo-order", tip, f"^{base}", "--").split()

    def differing(self, old: str, new: str) -> list[str]:
        """The paths in which two commits differ."""
        return self._names("diff-tree", "-r", "--no-renames", "--name-only", old, new)

    def _names(self, command: str, *arguments: str) -> list[str]:
        return list(filter(None, self.run(command, "-z", *arguments).split("\0")))

    def read(self, object_id: str) -> bytes:
        if object_id in self._unsaved:
            return self._unsaved[object_id][1]
        try:
            return self._git.get_object_data(object_id)[3]
        except ValueError:
            raise BackpatchError(
                f"{self.folder} lacks the object {object_id}. If it is a partial clone, make its "
                "remote reachable. Otherwise `git fsck` shows the damage."
            ) from None

    def add(self, kind: str, data: bytes) -> str:
        """The id of a new blob, tree or commit."""
        object_id = hashlib.sha1(b"%s %d\0%s" % (kind.encode(), len(data), data)).hexdigest()
        self._unsaved[object_id] = kind, data
        return object_id

    def save(self) -> None:
        # One process for each kind: a bundle has dozens of files, and a series dozens of tags.
        with tempfile.TemporaryDirectory() as scratch:
            for kind in ("blob", "tree", "commit"):
                listing = b""
                for object_id, (its_kind, data) in self._unsaved.items():
                    if its_kind == kind:
                        Path(scratch, object_id).write_bytes(data)
                        listing += os.fsencode(Path(scratch, object_id)) + b"\n"
                if listing:
                    store = ("hash-object", "-w", "-t", kind, "--no-filters", "--stdin-paths")
                    self.run(*store, stdin=listing)
        self.forget()

    def forget(self) -> None:
        """Drop the objects that were not saved."""
        self._unsaved.clear()

    def move_branch(self, branch: str, old: str | None, new: str, reason: str) -> None:
        """Save, then point `branch` at `new`, but only if it is still at `old` (None: absent)."""
        self.save()
        ref = f"refs/heads/{branch}"
        try:
            options = ("--no-deref", "--create-reflog", "-m", reason)
            self.run("update-ref", *options, ref, new, old or "")
        except BackpatchError:
            now = self.commit_of(ref)
            if now == old:
                raise
            if now != new:
                raise BackpatchError(
                    f"Someone moved {branch} just now, so it was left alone. Run again."
                ) from None

    def work_tree_of(self, branch: str) -> str | None:
        """The work tree that has `branch` checked out, or is rebasing or bisecting it."""
        ref, folder = f"refs/heads/{branch}", ""
        for line in self.run("worktree", "list", "--porcelain").split("\n"):
            if line.startswith("worktree "):
                folder = line.removeprefix("worktree ")
            returns_here = line == "detached" and {ref, branch} & self._returns_to(folder)
            if returns_here or line == f"branch {ref}":
                return folder
        return None

    def _returns_to(self, work_tree: str) -> set[str]:
        """The branch that an unfinished rebase or bisection goes back to."""
        status, state, _ = self._attempt(("-C", work_tree, "rev-parse", "--absolute-git-dir"))
        names = ("rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START")
        notes = [] if status else [Path(state, name) for name in names]
        return {os.fsdecode(note.read_bytes()).strip() for note in notes if note.is_file()}

    def _attempt(
        self, arguments: tuple[str, ...], stdin: BinaryIO | None = None
    ) -> tuple[int, str, str]:
        result: tuple[int, str, str] = self._git.execute(
            [self._git.GIT_PYTHON_GIT_EXECUTABLE, *arguments],
            istream=stdin,
            with_extended_output=True,
            with_exceptions=False,
        )
        return result

    def _check(self) -> None:
        top, named = self.folder.resolve(), os.environ.get("GIT_DIR")
        if named and (top / named).resolve() not in (top, top / ".git"):
            raise BackpatchError(f"GIT_DIR points git at {named}, not {self.folder}. Unset it.")
        found = self.run("rev-parse", "--show-object-format", "--show-prefix")
        hashed_with, _, prefix = found.partition("\n")
        if prefix:
            raise BackpatchError(f"{self.folder} is not the top of a git clone.")
        if hashed_with == "sha256":
            raise BackpatchError(
                f"{self.folder} is a SHA-256 repository, which GitPython cannot read. "
                "Use a clone with SHA-1 ids."
            )
