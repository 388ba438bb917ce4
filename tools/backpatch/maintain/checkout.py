"""The git checkout in which a person edits a release's fixes."""

from __future__ import annotations

import json
import os
import re
import shlex
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from .._util import journal
from .._util.atomic import write_file
from .._util.folder_tree import FolderTree
from ..diff import Message
from ..diff.names import quote_name
from ..errors import BackpatchError
from ..targets.branches.commit_tree import CommitTree
from ..targets.branches.commits import COMMITTER, FIX_TRAILER, add_commit, with_trailers
from ..targets.branches.repository import Repository, start_repository
from ..tree import Changes, File, Tree, net_changes

BRANCH = "fixes"
STOCK = "stock"
_STATE = ".git/backpatch.json"
_TRAILER = re.compile(r"(?m)^Backpatch-(Fix|Seal): (\S+)\n?")
_LITTER = "__pycache__/ .*_cache/ *.egg-info/ *.orig *.rej *.pyc *.so .*.sw? *~ .#* .DS_Store"
# Patches are made of the release's very bytes, whatever its .gitattributes say.
_ATTRIBUTES = b"* -text -filter -ident -working-tree-encoding\n"
_UNFINISHED = ("rebase-merge", "rebase-apply", "MERGE_HEAD", "REVERT_HEAD", "sequencer")


@dataclass
class CheckoutState:
    """What `edit` laid out, for `save` to compare with."""

    workspace: str  # from the checkout, so that the two can move together
    project: str
    release: str
    stock: str = ""  # the release's commit
    stock_digest: str = ""
    bottom: str = ""  # the commit below the first fix
    head: str = ""  # empty until the files are all there
    messages: dict[str, str] = field(default_factory=dict)  # digests, by fix
    patches: dict[str, str] = field(default_factory=dict)  # digests of the stored patches
    origins: dict[str, str] = field(default_factory=dict)  # the patch that each commit came from
    applied: list[str] = field(default_factory=list)  # the fixes that needed no porting
    conflict: str = ""  # the fix that is being resolved
    skipped: list[str] = field(default_factory=list)
    # Set while the checkout is being moved on, so that the next run can finish that.
    saved: str = ""  # a commit of the files as they were
    saved_patches: dict[str, str] = field(default_factory=dict)  # which the workspace got from it


@dataclass(frozen=True)
class Entry:
    """A commit of the checkout."""

    fix_id: str | None
    message: Message
    changes: Changes


def is_checkout(folder: Path) -> bool:
    return (folder / _STATE).is_file()


def read_state(folder: Path) -> CheckoutState:
    try:
        return CheckoutState(**json.loads((folder / _STATE).read_bytes()))
    except (OSError, ValueError, TypeError):
        raise BackpatchError(f"{folder} is not a checkout that `backpatch edit` made.") from None


def write_state(folder: Path, state: CheckoutState) -> None:
    write_file(folder / _STATE, json.dumps(asdict(state), indent=2).encode())


class Checkout(Repository):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder, is_ours=True)

    @classmethod
    def create(cls, folder: Path) -> Checkout:
        start_repository(folder / ".git", f"refs/heads/{BRANCH}", f"filemode = {os.name != 'nt'}")
        write_file(folder / ".git/info/attributes", _ATTRIBUTES)
        write_file(folder / ".git/info/exclude", f"{_LITTER} ".replace(" ", "\n").encode())
        return cls(folder)

    @contextmanager
    def held(self) -> Iterator[Checkout]:
        """For one run at a time, and with no file half replaced."""
        with self, journal.held(self.folder):
            yield self

    @property
    def picked(self) -> str | None:
        """The commit whose conflicts the work tree holds."""
        return self.commit_of("CHERRY_PICK_HEAD")

    def add_stock(self, tree: Tree, subject: str) -> str:
        """Write a whole release as one commit, in one pack rather than thousands of files."""
        with tempfile.TemporaryFile() as stream:
            stream.write(f"commit refs/tags/{STOCK}\ncommitter {COMMITTER} 0 +0000\n".encode())
            stream.write(_data(f"{subject}\n".encode()))
            for path in tree.paths():
                if ".git" not in path.lower().split("/") and (file := tree.read(path)):
                    stream.write(b"M %s inline %s\n" % (file.git_mode, quote_name(path)))
                    stream.write(_data(file.data))
            stream.seek(0)
            self.run("-c", "pack.compression=1", "fast-import", "--quiet", "--force", stdin=stream)
        return self.run("rev-parse", f"refs/tags/{STOCK}")

    def add_fix(self, parent: str, fix_id: str, message: Message, changes: Changes) -> str:
        body = with_trailers(message.body, [f"{FIX_TRAILER}: {fix_id}"])
        return add_commit(self, parent, changes, replace(message, body=body))

    def snapshot(self, edits: Changes) -> str:
        """A commit of `edits` on HEAD, which is on no branch."""
        commit = add_commit(self, self.run("rev-parse", "HEAD"), edits, Message("Saved work"))
        self.save()
        return commit

    def clear_stale_locks(self) -> None:
        """Those of a git that was killed along with backpatch."""
        for pattern in ("*.lock", "refs/*/*.lock"):
            for path in (self.folder / ".git").glob(pattern):
                path.unlink()

    def update_files(self, old: str, new: str) -> None:
        """Take the work tree from one commit's files to another's, and keep any other edit."""
        self.save()
        if not old:
            self.run("read-tree", "--reset", "-u", new)
            return
        before, disk = CommitTree(self, old), FolderTree(self.folder)
        changes = net_changes(disk, _read(CommitTree(self, new), self.differing(old, new)))
        if edited := [path for path in changes if disk.read(path) != before.read(path)]:
            raise BackpatchError(
                f"{self.folder / edited[0]} is in the way of the next fix. Move it out of the "
                "checkout, and run this again. The workspace has everything else that was saved."
                if before.read(edited[0]) is None
                else f"{self.folder / edited[0]} has been edited since a run that was interrupted, "
                f"and the next fix changes it too. Copy it elsewhere, run `git restore --source "
                f"{old[:12]} {shlex.quote(edited[0])}` there, and run this again."
            )
        journal.write(self.folder, changes, {})

    def move_to(self, commit: str, *, keep_files: bool = False) -> None:
        self.save()
        self.run("update-ref", "-m", "backpatch", f"refs/heads/{BRANCH}", commit)
        self.run("symbolic-ref", "HEAD", f"refs/heads/{BRANCH}")
        self.run("reset", "--quiet", "--mixed" if keep_files else "--hard")

    def stop_at(
        self, commit: str, stages: dict[str, tuple[File | None, ...]], *, keep_files: bool = False
    ) -> None:
        """Leave `commit` half picked, as git does, with each conflict's base, ours and theirs."""
        lines = []
        for path, files in stages.items():
            name = path.encode(errors="surrogateescape")
            lines.append(b"0 %s\t%s\0" % (b"0" * 40, name))
            for stage, file in enumerate(files, 1):
                if file:
                    blob = self.add("blob", file.data).encode()
                    lines.append(b"%s %s %d\t%s\0" % (file.git_mode, blob, stage, name))
        self.save()
        if not keep_files:
            self.update_files("", commit)
        self.run("reset", "--quiet", commit, "--", ":/")
        self.run("update-index", "-z", "--index-info", stdin=b"".join(lines))
        self.run("update-ref", "CHERRY_PICK_HEAD", commit)
        write_file(self.folder / ".git/MERGE_MSG", self.read(commit).partition(b"\n\n")[2])

    def require_settled(self) -> None:
        if any((self.folder / ".git" / name).exists() for name in _UNFINISHED):
            raise BackpatchError(
                f"git is in the middle of something in {self.folder}. Finish or abort it first: "
                "`git status` says how."
            )
        tip = self.commit_of(f"refs/heads/{BRANCH}")
        if tip and tip != read_state(self.folder).head and self.commits_between("HEAD", tip):
            raise BackpatchError(
                f"The branch {BRANCH} in {self.folder} has commits that HEAD lacks, which would be "
                f"lost. Run `git switch {BRANCH}` there, or rename that branch."
            )
        staged = self._names("diff", "--cached", "--no-renames", "--name-only", "HEAD")
        if hidden := sorted(set(staged).difference(self.uncommitted())):
            raise BackpatchError(
                f"A change to {hidden[0]} in {self.folder} is only in git's index, and would be "
                f"lost. Run `git restore {shlex.quote(hidden[0])}` there; --staged drops it."
            )

    def entries(self, state: CheckoutState) -> Iterator[Entry]:
        """The commits above the release and its bundles, oldest first."""
        below = state.stock
        listed = self.run("rev-list", "--reverse", "--parents", "HEAD", f"^{below}")
        for line in listed.splitlines():
            commit, *parents = line.split()
            if parents != [below]:
                raise BackpatchError(
                    f"The commits in {self.folder} must form one line on top of the tag "
                    f"'{STOCK}', with no merge. Rebase them onto it."
                )
            # By its files, since a rebase gives the bundles' commit a new id.
            may_be_bundles = below == state.stock != state.bottom
            if not may_be_bundles or self.differing(state.bottom, commit):
                changes = _read(CommitTree(self, commit), self.differing(below, commit))
                yield Entry(*self.message(commit), changes)
            below = commit

    def message(self, commit: str) -> tuple[str | None, Message]:
        """The fix that a commit names, and its message without backpatch's trailers."""
        message = self.message_of(commit)
        named = (value for kind, value in _TRAILER.findall(message.body) if kind == "Fix")
        return next(named, None), replace(message, body=_TRAILER.sub("", message.body).strip("\n"))

    def uncommitted(self) -> Changes:
        changed = self._names("diff", "--no-renames", "--no-ext-diff", "--name-only", "HEAD")
        # `git diff` passes over files that are marked assume-unchanged or skip-worktree.
        marked = [entry[2:] for entry in self._names("ls-files", "-v") if entry[0] in "hsS"]
        disk, head = FolderTree(self.folder), CommitTree(self, self.run("rev-parse", "HEAD"))
        hidden = [path for path in marked if disk.read(path) not in (None, head.read(path))]
        return _read(disk, [*changed, *hidden, *self.unmerged()])

    def unmerged(self) -> list[str]:
        entries = self._names("ls-files", "--unmerged")
        return list(dict.fromkeys(entry.partition("\t")[2] for entry in entries))

    def untracked(self) -> list[str]:
        """With the files that the release's .gitignore hides, which `git add -A` passes over."""
        litter = (f"--exclude={pattern}" for pattern in _LITTER.split())
        names = self._names("ls-files", "--others", "--exclude-from=.git/info/exclude", *litter)
        edited = self.uncommitted()  # has what `git rm --cached` took out of the index
        return [name for name in names if name not in edited]

    def submodules(self) -> list[str]:
        """What `git add` makes of a clone: a commit's id, and none of its files."""
        entries = (entry.partition("\t") for entry in self._names("ls-files", "--stage"))
        return [path for about, _, path in entries if about.startswith("160000")]

    def untracked_libraries(self) -> list[str]:
        """Most are a build's litter, and one may be meant."""
        return self._names("ls-files", "--others", "--", "*.so")


def _read(tree: Tree, paths: Iterable[str]) -> Changes:
    return {path: tree.read(path) for path in paths}


def _data(data: bytes) -> bytes:
    return b"data %d\n%s\n" % (len(data), data)
