"""Upstream's commits, as values."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from functools import cached_property

from ..diff import Message
from ..errors import BackpatchError
from ..targets.branches.commit_tree import CommitTree
from ..targets.branches.repository import Repository

LOG = ("log", "--no-show-signature", "--no-color", "--no-ext-diff", "--encoding=UTF-8")
_COMMIT_PAGE = re.compile(r"https?://.*/commits?/([0-9a-f]{7,40})\b.*")
_LINK_AND_SUBMODULE = ("120000", "160000")


@dataclass(frozen=True)
class UpstreamCommit:
    """A merge stands for all that it brought to its first parent."""

    repository: Repository
    id: str

    def __str__(self) -> str:
        return f"{self.short_id} {self.message.subject}"

    @property
    def short_id(self) -> str:
        return self.id[:8]

    @cached_property
    def parents(self) -> list[str]:
        return self.repository.run("rev-parse", f"{self.id}^@").split()

    @cached_property
    def committed(self) -> datetime:
        seconds = self.repository.run(*LOG, "-1", "--format=%ct", self.id, "--")
        return datetime.fromtimestamp(int(seconds), timezone.utc)

    @cached_property
    def before(self) -> CommitTree:
        return CommitTree(self.repository, self.parents[0])

    @cached_property
    def after(self) -> CommitTree:
        return CommitTree(self.repository, self.id)

    @cached_property
    def paths(self) -> list[str]:
        """Every regular file of the commit's tree."""
        return list(self.after.paths())

    @cached_property
    def changed_paths(self) -> list[str]:
        compare = ("diff-tree", "-r", "-z", "--no-renames", self.parents[0], self.id)
        fields = self.repository.run(*compare).split("\0")
        return [
            path
            for modes, path in zip(fields[::2], fields[1::2])
            if not set(modes[1:].split()[:2]) & set(_LINK_AND_SUBMODULE)
        ]

    @cached_property
    def message(self) -> Message:
        own = _message(self.repository, self.id)
        if not re.match(
            r"Merge (pull request|commit from|branch|remote-tracking|tag) ", own.subject
        ):
            return own
        # Its subject names only a branch, and its author only pressed the button.
        merged = ("rev-list", "--no-merges", "--reverse", self.id, f"^{self.parents[0]}", "--")
        first = _message(self.repository, (self.repository.run(*merged).split() or [self.id])[0])
        title, _, rest = own.body.partition("\n")
        if re.match(r"[\w-]+-by: |#|Conflicts:", title):
            title, rest = "", own.body
        body = f"{rest.strip()}\n\n{own.subject}".strip()
        return replace(first, subject=title.removeprefix("* ") or first.subject, body=body)


def read_commits(repository: Repository, revisions: Sequence[str]) -> list[UpstreamCommit]:
    """The commits that ids, ranges and addresses of commits' pages name, each once."""
    ids = dict.fromkeys(each for revision in revisions for each in _named(repository, revision))
    commits = [UpstreamCommit(repository, commit) for commit in ids]
    for commit in commits:
        if not repository.parent_of(commit.id):
            raise BackpatchError(f"{commit.short_id} is the first commit, and so fixes nothing.")
    return commits


def _named(repository: Repository, revision: str) -> list[str]:
    if page := _COMMIT_PAGE.fullmatch(revision):
        revision = page[1]
    ends = []
    for end in revision.split("..", 1):
        if (commit := repository.commit_of(end or "HEAD")) is None:
            raise BackpatchError(
                f"{repository.folder} has no commit '{end}'. Check the id, or fetch it first."
            )
        ends.append(commit)
    if len(ends) == 1:
        return ends
    found = repository.run("rev-list", "--no-merges", "--reverse", "..".join(ends), "--").split()
    if not found:
        raise BackpatchError(f"{revision} holds no commit. The older end goes first.")
    return found


def _message(repository: Repository, commit: str) -> Message:
    text = repository.run(*LOG, "-1", "--format=%an <%ae>%x00%aD%x00%s%x00%b", commit, "--")
    author, date, subject, body = text.encode(errors="replace").decode().split("\0", 3)
    return Message(subject, body.replace("\r\n", "\n").strip("\n"), author, date)
