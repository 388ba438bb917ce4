"""What the commits around a fix say of it: those that it builds on, and those that followed."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cached_property

from ..errors import BackpatchError
from ..maintain.upstream_tags import MERGED_WORK, reverts_of
from ..targets.branches.repository import LOG, Repository
from .commits import UpstreamCommit

# git stops if its settings name a list of commits to ignore that this repository lacks.
_BLAME = ("blame", "--porcelain", "-w", "--no-ignore-revs-file")
_CONTEXT = 3
_LATER_COMMITS_READ = 30
_FOLLOW_UP_SECONDS = 365 * 24 * 3600
_SHORTEST_TELLING_LINE = 16


class History:
    """The commits between a release and the picked ones. Without its tag, all earlier ones."""

    def __init__(
        self, repository: Repository, release: str | None, picked: Sequence[UpstreamCommit]
    ) -> None:
        self._repository = repository
        self._since = [f"^{release}"] if release else []
        self._picked = picked
        self._known = {commit.id: commit for commit in picked}

    def in_order(self, commits: Iterable[UpstreamCommit]) -> list[UpstreamCommit]:
        """Oldest first, each once."""
        return sorted(dict.fromkeys(commits), key=lambda each: self._position.get(each.id, -1))

    def touching(self, before: UpstreamCommit, paths: Iterable[str]) -> list[UpstreamCommit]:
        """Earlier commits that changed these files, under any name. Newest first."""
        search = (*LOG, "--no-merges", "--format=%H", "--follow", before.parents[0], *self._since)
        ids = (each for path in paths for each in self._run(*search, "--", _literal(path)))
        return self.in_order(self._commits(ids))[::-1]

    def changing_python(
        self, before: UpstreamCommit, folder: str, *options: str
    ) -> list[UpstreamCommit]:
        """Earlier commits that changed a module in `folder`. Newest first."""
        search = (*LOG, "--no-merges", "--format=%H", *options, before.parents[0], *self._since)
        return self._commits(self._run(*search, "--", f":(glob){folder}**/*.py"))

    def introducing(self, before: UpstreamCommit, name: str, folder: str) -> list[UpstreamCommit]:
        """Earlier commits that added or removed a use of `name`. Oldest first."""
        word = rf"-S(^|[^A-Za-z0-9_]){name}([^A-Za-z0-9_]|$)"
        return self.in_order(self.changing_python(before, folder, "--pickaxe-regex", word))

    def authors_of_lines(
        self, commit: UpstreamCommit, path: str, line: int
    ) -> list[UpstreamCommit]:
        """Earlier commits that wrote what the hunk at `line` replaces, then its context."""
        old, new = (tree.read(path) for tree in (commit.before, commit.after))
        if old is None or not old.data:
            return []
        lines = old.data.splitlines()
        edits = SequenceMatcher(None, lines, new.data.splitlines() if new else []).get_opcodes()
        spans = [(start, end) for kind, start, end, *_ in edits if kind != "equal"]
        start, end = min(spans or [(0, 1)], key=lambda span: max(span[0] - line, line - span[1]))
        found = []
        for margin in (0, _CONTEXT):
            first, last = max(start - margin, 0) + 1, min(end + margin, len(lines))
            if first <= last:
                blame = (*_BLAME, f"-L{first},{last}", commit.parents[0])
                words = self._run(*blame, *self._since, "--", path)
                found += self.in_order(self._commits(words))[::-1]
        return list(dict.fromkeys(found))

    def later(
        self, commit: UpstreamCommit, code_paths: Collection[str], names: Sequence[str]
    ) -> dict[UpstreamCommit, str]:
        """Commits that revert it, mention it or one of `names`, or soon rewrite it, and which."""
        after = (*MERGED_WORK, "--no-merges", "--ancestry-path", f"^{commit.id}")
        numbers = re.findall(r"#\d+", commit.message.subject)
        words = "|".join(map(re.escape, [commit.id[:7], *names]))
        mention = "|".join([words, *(f"{number}([^0-9]|$)" for number in numbers)])
        search = ("rev-list", "--reverse", "-E", "-i", f"--grep={mention}", *after, "--")
        relations = {
            "reverts it": reverts_of(self._repository, commit.id),
            "mentions it": self._run(*search),
            "rewrites its lines": list(self._rewriting(commit, code_paths, after)),
        }
        found: dict[UpstreamCommit, str] = {}
        for relation, ids in relations.items():
            for later in map(self._commit, ids):
                found.setdefault(later, relation)
        return {later: relation for later, relation in found.items() if later not in self._picked}

    def children(self, commit: UpstreamCommit) -> list[UpstreamCommit]:
        """The commits made directly on top of it."""
        listing = ("rev-list", *MERGED_WORK, "--no-merges", "--parents", "--ancestry-path")
        words = self._run(*listing, f"^{commit.id}", "--")
        pairs = zip(words[::2], words[1::2])
        return [self._commit(child) for child, parent in pairs if parent == commit.id]

    def _rewriting(
        self, commit: UpstreamCommit, paths: Collection[str], after: Sequence[str]
    ) -> Iterator[str]:
        if not paths:
            return
        files = ("--", *map(_literal, paths))
        added = self._lines("+", commit.parents[0], commit.id, files)
        added -= self._lines("-", commit.parents[0], commit.id, files)
        made = int(commit.committed.timestamp())
        soon = ("rev-list", "--reverse", f"--min-age={made + _FOLLOW_UP_SECONDS}", *after, *files)
        for later in self._run(*soon)[:_LATER_COMMITS_READ]:
            removed, kept = (self._lines(sign, f"{later}^", later, files) for sign in "-+")
            # A change that takes out far more than the fix put in is a refactoring.
            if (removed - kept) & added and len(removed) <= 4 * len(added) + 20:
                yield later

    def _lines(self, sign: str, old: str, new: str, files: Sequence[str]) -> set[str]:
        diff = self._repository.run("diff-tree", "-p", "-U0", old, new, *files).split("\n")
        changed = (line for line in diff if line.startswith(sign) and line[:3] != sign * 3)
        return {text for line in changed if len(text := line[1:].strip()) >= _SHORTEST_TELLING_LINE}

    @cached_property
    def _position(self) -> dict[str, int]:
        tips = (commit.id for commit in self._picked)
        ids = self._run("rev-list", "--topo-order", "--reverse", *tips, *self._since, "--")
        return {commit: position for position, commit in enumerate(ids)}

    @cached_property
    def _plain_commits(self) -> set[str]:
        tips = (commit.id for commit in self._picked)
        listing = ("rev-list", "--min-parents=1", "--max-parents=1")
        return set(self._run(*listing, *tips, *self._since, "--"))

    def _commits(self, ids: Iterable[str]) -> list[UpstreamCommit]:
        """Those that lie between the release and the picked commits, and have one parent."""
        return [self._commit(each) for each in dict.fromkeys(ids) if each in self._plain_commits]

    def _commit(self, commit: str) -> UpstreamCommit:
        return self._known.setdefault(commit, UpstreamCommit(self._repository, commit))

    def _run(self, *arguments: str) -> list[str]:
        # History only advises, so a partial clone that cannot answer does not stop a pick.
        with suppress(BackpatchError):
            return self._repository.run(*arguments).split()
        return []


def _literal(path: str) -> str:
    return f":(literal){path}"
