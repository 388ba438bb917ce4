"""The earlier commits without which a commit does not merge, or its tests do not pass."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain

from ..tree import Tree
from .carrying import CarriedCommit, Carrier
from .commits import UpstreamCommit
from .history import History

MOST_PREREQUISITES = 25
_MOST_TRIED_ALONE = 8
_MOST_FILES = 15
# Bytes merged bound a search's time, and give the same result on every machine.
_QUICK_SEARCH = 1 << 20
_FULL_SEARCH = 6 << 20

Commits = list[UpstreamCommit]


@dataclass
class PrerequisiteSearch:
    """Every set that it returns is minimal: no commit of it can be left out."""

    carrier: Carrier
    history: History
    picked: Commits
    unported: Commits
    target: Tree  # the release with its series, which has every picked commit but `unported`
    _limit: int = 0

    def to_merge(self, *, quickly: bool) -> Commits | None:
        """What the picked commits need in order to merge. None if no small set will do."""
        self._limit = self.carrier.bytes_merged + (_QUICK_SEARCH if quickly else _FULL_SEARCH)
        found = self._completed([])
        return None if found is None else self._reduced(found, self.merges)

    def to_pass(
        self, known: Commits, failures: Iterable[str], passes: Callable[[Commits], bool]
    ) -> Commits | None:
        """`known` and what else makes the tests pass. `failures` are the tests' messages."""
        last, self._limit = self.picked[-1], self.carrier.bytes_merged + _FULL_SEARCH
        layout = self.carrier.files_of(last).layout
        names = dict.fromkeys(
            n for text in failures for n in re.findall(r"'[\w.]*?(\w{3,})'", text)
        )
        named = (self.history.introducing(last, name, layout.home or "")[:1] for name in names)
        own_files = (self.history.touching(c, self.carrier.files_of(c).code) for c in self.picked)
        others = self.history.changing_python(last, layout.home or "")
        modest = filter(self._is_modest, chain(*named, *own_files, others))
        suspects = self._useful(modest, known, MOST_PREREQUISITES)

        def works(commits: Commits) -> bool:
            return self.merges(commits) and passes(commits)

        for more in (*([each] for each in suspects[:_MOST_TRIED_ALONE]), suspects):
            found = self._completed([*known, *more]) if more else None
            if found is not None and passes(found):
                return self._reduced(found, works)
        return None

    def suspects(self, stuck: CarriedCommit, chosen: Commits) -> Commits:
        """Earlier commits that may explain the conflicts, likeliest first."""
        commit, history = stuck.commit, self.history
        home = self.carrier.files_of(commit).layout.home or ""
        named, blamed, paths = [], [], []
        for conflict in stuck.result.conflicts:
            paths.append(stuck.base.origins[conflict.base_path])
            blamed += history.authors_of_lines(commit, paths[-1], conflict.base_line)
            for name in re.findall(r"`[\w.]*?(\w+)`", conflict.detail)[:1]:
                named += history.introducing(commit, name, home)[:1]
        touching = history.touching(commit, dict.fromkeys(paths))
        return self._useful(chain(named, blamed, touching), chosen, _MOST_TRIED_ALONE)

    def _completed(self, chosen: Commits) -> Commits | None:
        """`chosen`, grown until everything merges."""
        while (stuck := self._stuck(chosen)) is not None:
            suspects = list(filter(self._is_modest, self.suspects(stuck, chosen)))
            if not suspects or len(chosen) >= MOST_PREREQUISITES or self._is_spent:
                return None
            by_size = sorted(suspects, key=lambda each: len(self.carrier.files_of(each).code))
            enough = (
                each for each in by_size if not self._is_spent and self.merges([*chosen, each])
            )
            chosen = [*chosen, next(enough, suspects[0])]
        return chosen

    def _reduced(self, commits: Commits, works: Callable[[Commits], bool]) -> Commits:
        """Newest first, since one that goes may free those that it needed itself."""
        kept = self.history.in_order(commits)
        while True:
            before = kept
            for commit in reversed(before):
                if works(rest := [each for each in kept if each != commit]):
                    kept = rest
            if kept == before:
                return kept

    def _useful(self, commits: Iterable[UpstreamCommit], chosen: Commits, most: int) -> Commits:
        useful: Commits = []
        for commit in commits:
            if commit not in (*useful, *chosen, *self.picked) and self._changes_code(commit):
                useful.append(commit)
                if len(useful) == most:
                    break
        return useful

    def _changes_code(self, commit: UpstreamCommit) -> bool:
        """False for a commit that only moves the package to src/."""
        base, code = self.carrier.base_of(commit), self.carrier.files_of(commit).code
        return any(
            base.read(own) != commit.after.read(path)
            for path, own in code.items()
            if commit.after.read(path)
        )

    def _is_modest(self, commit: UpstreamCommit) -> bool:
        """A change all over the package is an upgrade by another name."""
        return len(self.carrier.files_of(commit).code) <= _MOST_FILES

    @property
    def _is_spent(self) -> bool:
        return self.carrier.bytes_merged > self._limit

    def merges(self, chosen: Commits) -> bool:
        return self._stuck(chosen) is None

    def _stuck(self, chosen: Commits) -> CarriedCommit | None:
        commits = self.history.in_order([*chosen, *self.unported])
        carried = self.carrier.carry_all(commits, self.target)
        return next((each for each in carried if not each.result.clean), None)
