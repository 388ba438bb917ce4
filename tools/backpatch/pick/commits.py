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
from ..targets.branches.repository import LOG, Repository

_COMMIT_PAGE = re.compile(r"https?://.*/commits?/([0-9a-f]{7,40})\b.*")
_MERGE_SUBJECT = re.compile(r"Merge (pull request|commit from|branch|remote-tracking|tag) ")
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
        own = self.repository.message_of(self.id)
        if not _MERGE_SUBJECT.match(own.subject):
            return own
        # Its subject names only a branch, and its author only pressed the button.
        merged = ("rev-list", "--no-merges", "--reverse", self.id, f"^{self.parents[0]}", "--")
        first = self.repository.message_of((self.repository.run(*merged).split() or [self.id])[0])
        title, _, rest = own.body.partition("\n")
        if re.match(r"[\w-]+-by: |#|Conflicts:", title):
            title, rest = "", own.body
        body = f"{rest.strip()}\n\n{own.subject}".strip()
        return replace(first, subject=title.removeprefix("* ") or first.subject, body=body)


def read_commits(repository: Repository, revisions: Sequence[str]) -> list[UpstreamCommit]:
    """The commits that ids, ranges and addresses of commits' pages name, each once."""
    ids = dict.fromkeys(each for revision in revisions for each in _named(repository, revision))
    commits = [UpstreamCommit(repository, commit) for commit in ids]
    if not commits:
        raise BackpatchError("Name at least one commit to pick. A range stands for no merge.")
    for commit in commits:
        if not repository.parent_of(commit.id):
            raise BackpatchError(f"{commit.short_id} is the first commit, and so fixes nothing.")
    return commits


def _named(repository: Repository, revision: str) -> list[str]:
    page = _COMMIT_PAGE.fullmatch(revision)
    ends = repository.ends_of(page[1] if page else revision)
    if len(ends) == 1:
        return ends
    return repository.run("rev-list", "--no-merges", "--reverse", "..".join(ends), "--").split()
