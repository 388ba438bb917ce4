"""What a clone's tags say of releases: which commit each is, and which hold a given commit."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import groupby

from packaging.version import Version

from ..distributions.naming import version_or_none
from ..targets.branches.repository import Repository
from ..workspace import Range, Series
from .draft import SeriesDraft

# Not --all: a mirror also holds every pull request, whether or not it was accepted.
MERGED_WORK = ("--ignore-missing", "HEAD", "--branches", "--tags", "--remotes")


class ReleaseTags:
    def __init__(self, repository: Repository, series: Series) -> None:
        self._repository = repository
        names = repository.refs("refs/tags/")
        # Projects change their habit, so each usual form counts, and the series' own wins.
        usual = _usual_prefix(series.project)
        own = re.escape(series.tag).replace(re.escape("{version}"), "(.+)")
        self.names: dict[Version, str] = {}
        for pattern in (rf"(?i){usual}(\d.*)", own):
            for name in names:
                found = re.fullmatch(pattern, name)
                if version := found and version_or_none(re.sub(r"(?<=\d)_(?=\d)", ".", found[1])):
                    self.names[version] = name

    def commit_of(self, version: Version) -> str | None:
        name = self.names.get(Version(version.public))
        return self._repository.commit_of(f"refs/tags/{name}") if name else None

    def pattern_of(self, version: Version) -> str | None:
        """The value for the series' `tag`, if it can name this release's."""
        name = self.names.get(Version(version.public), "")
        return name.replace(version.public, "{version}") if version.public in name else None

    def holding(self, commits: Iterable[str]) -> Range:
        """The releases that have all of `commits`, and no revert of one.

        The last span is open, since a release that is tagged later keeps the fix.
        """
        tags = set(self.names.values())
        for commit in commits:
            tags &= self._containing(commit)
            for revert in reverts_of(self._repository, commit):
                undone = (self._containing(again) for again in reverts_of(self._repository, revert))
                tags -= self._containing(revert).difference(*undone)
        runs = groupby(sorted(self.names), lambda version: self.names[version] in tags)
        firsts = [(holds, next(versions)) for holds, versions in runs]
        ends = [*(f",<{version.base_version}" for _, version in firsts[1:]), ""]
        return Range(tuple(f">={v}{end}" for (holds, v), end in zip(firsts, ends) if holds))

    def record(
        self, draft: SeriesDraft, fix_id: str, commits: Iterable[str], base: Version
    ) -> None:
        """A release whose tag holds a fix's commits has the fix, however its code has changed."""
        fix, upstream = draft.series.fix(fix_id), self.holding(commits)
        patched = [base, *filter(fix.variant, draft.lock)]
        if upstream.parts and not fix.upstream.parts and not any(v in upstream for v in patched):
            draft.set_in_fix(fix_id, "upstream", upstream)
            draft.set_in_fix(fix_id, "verify-upstream", True)  # not every revert says so

    def _containing(self, commit: str) -> set[str]:
        listing = ("for-each-ref", "--format=%(refname:strip=2)", f"--contains={commit}")
        return set(self._repository.run(*listing, "refs/tags/").split("\n"))


def reverts_of(repository: Repository, commit: str) -> list[str]:
    """The commits whose message says, as `git revert` writes it, that they undo `commit`."""
    search = ("rev-list", *MERGED_WORK, "--fixed-strings", f"--grep=reverts commit {commit[:10]}")
    return repository.run(*search, f"^{commit}", "--").split()


def _usual_prefix(project: str) -> str:
    name = re.sub("-", "[-_.]", project)
    return rf"(?:(?:{name}|rel|release|releases|version)(?:[-_/@]|==))?v?"
