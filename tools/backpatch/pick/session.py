"""One pick, from merged commits to a verdict."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path

from packaging.version import Version

from ..errors import BackpatchError
from ..maintain import upstream_copy
from ..maintain.editor import SeriesEditor
from ..maintain.stack import stack_of
from ..maintain.upstream_tags import ReleaseTags
from ..tree import Tree
from .carrying import Carrier
from .commits import UpstreamCommit
from .grouping import plan_fixes
from .history import History
from .prerequisites import Commits, PrerequisiteSearch
from .proof import PickVerdict
from .prover import ProofSettings, Prover
from .recording import Attempt, Recorder
from .results import PickedFix, PickResult
from .review import describe_fix, release_remarks
from .suite import moved_to_release, read_suite
from .trial_builds import TrialBuilds

_MOST_SUSPECTS = 5


@dataclass(frozen=True)
class PickChoices:
    output: Path
    advisories: tuple[str, ...]
    fix_id: str | None
    prerequisites: bool
    proof: ProofSettings | None


class PickSession:
    def __init__(
        self,
        editor: SeriesEditor,
        version: Version,
        commits: Sequence[UpstreamCommit],
        address: str,
        choices: PickChoices,
        scratch: Path,
    ) -> None:
        self._editor, self._version, self._choices = editor, version, choices
        source, repository = editor.source(version), commits[0].repository
        self._draft = editor.draft
        self._tags = ReleaseTags(repository, self._draft.series)
        tagged = self._tags.commit_of(version)
        self._release_commit = UpstreamCommit(repository, tagged) if tagged else None
        self._history = History(repository, tagged, commits)
        self._commits = self._history.in_order(commits)
        release = self._draft.release(version)
        self._builds = TrialBuilds(release, editor.stock_files, scratch)
        self._carrier = Carrier(source, self._draft.series.package, self._builds.outline())
        self._recorder = Recorder(editor, version, self._carrier, self._tags, address)
        self._prover = choices.proof and Prover(release, choices.proof, scratch, editor.stock_files)
        self._describe_repository(address)

    def run(self) -> PickResult:
        self._require_code()
        self._forget_unported()
        target = stack_of(self._editor, self._version).tree
        present = self._already_there(target)
        self._commits = [commit for commit in self._commits if commit not in present]
        upstream = [
            PickedFix(commit.short_id, (str(commit),), PickVerdict.UPSTREAM, reason)
            for commit, reason in present.items()
        ]
        if not self._carrier.with_code(self._commits):
            return PickResult(self._editor.name, str(self._version), tuple(upstream))
        unported = [commit for commit in self._commits if not self._is_ported(commit)]
        search = PrerequisiteSearch(self._carrier, self._history, self._commits, unported, target)
        attempt, depends_on, suffice = self._settle(search)
        wheel, changed = attempt.write(self._choices.output)
        fixes = (
            describe_fix(attempt, fix, self._carrier, self._history, tested=bool(self._prover))
            for fix in attempt.fixes
        )
        return PickResult(
            self._editor.name,
            str(self._version),
            (*upstream, *fixes),
            wheel,
            tuple(changed),
            depends_on=tuple(map(str, depends_on)),
            prerequisites_suffice=suffice,
            review=tuple(release_remarks(attempt, is_tagged=bool(self._release_commit))),
            logs=self._prover.logs if self._prover and attempt.proofs else None,
        )

    def _settle(self, search: PrerequisiteSearch) -> tuple[Attempt, Commits, bool]:
        """The best attempt. After a conflict, also the commits to blame, and if they are enough."""
        if guessed := self._proved_guess(search):
            return guessed, [], False
        may_take = self._choices.prerequisites
        needed = search.to_merge(quickly=not may_take)
        attempt = self._attempt(needed if needed and may_take else [])
        if stuck := attempt.conflict:
            return attempt, needed or search.suspects(stuck, [])[:_MOST_SUSPECTS], bool(needed)
        self._prove(attempt)
        if attempt.failures and may_take:
            attempt = self._with_more_prerequisites(attempt, search, needed or [])
        return attempt, [], False

    def _proved_guess(self, search: PrerequisiteSearch) -> Attempt | None:
        """A merge that is refused only on a doubt, if the commits' tests settle that doubt."""
        if not (self._prover and self._carrier.tests_of(self._commits)) or search.merges([]):
            return None
        self._carrier.may_guess = True
        try:
            if not search.merges([]) or (attempt := self._attempt([])).conflict:
                return None
            self._prove(attempt)
        finally:
            self._carrier.may_guess = False
        strong = (fix_id for fix_id, proof in attempt.proofs.items() if proof.is_strong)
        return attempt if set(strong) == {fix.id for fix in attempt.fixes} else None

    def _describe_repository(self, address: str) -> None:
        text, series = self._draft.text, self._draft.series
        if not series.repository and not address.startswith("file:"):
            text.set(text.top, "repository", address)
        if not series.fixes and (pattern := self._tags.pattern_of(self._version)):
            text.set(text.top, "tag", pattern)
        if not series.fixes and (root := self._carrier.files_of(self._commits[0]).layout.root):
            text.set(text.top, "subdirectory", root.removesuffix("/"))

    def _require_code(self) -> None:
        if not self._carrier.with_code(self._commits):
            paths = ", ".join(path for commit in self._commits for path in commit.changed_paths[:5])
            raise BackpatchError(
                f"{', '.join(commit.short_id for commit in self._commits)} changes no code of "
                f"{self._editor.name}, only {paths or 'nothing'}. Is it the right commit and clone?"
            )

    def _forget_unported(self) -> None:
        """A fix that an earlier pick left in conflict is picked afresh."""
        ids = {commit.id for commit in self._commits}
        needed = {each for fix in self._draft.series.fixes for each in fix.needs}
        for fix in self._draft.series.fixes:
            is_ours = fix.origins and {origin.commit for origin in fix.origins} <= ids
            is_unported = all(map(upstream_copy.is_upstream_copy, fix.variants))
            if is_ours and is_unported and fix.id not in needed and not fix.probe:
                self._draft.text.remove(self._draft.text.fix(fix.id))

    def _is_ported(self, commit: UpstreamCommit) -> bool:
        fixes = (fix for fix in self._draft.series.fixes if fix.variant(self._version))
        return any(origin.commit == commit.id for fix in fixes for origin in fix.origins)

    def _already_there(self, target: Tree) -> dict[UpstreamCommit, str]:
        present = {}
        for commit in filterfalse(self._is_ported, self._carrier.with_code(self._commits)):
            if self._version in self._tags.holding([commit.id]) and self._release_commit:
                present[commit] = "the release's tag holds the commit"
            elif self._carrier.carry_all([commit], target)[0].is_upstream:
                present[commit] = "the release, or a fix of its series, has the same change"
        return present

    def _attempt(self, prerequisites: Commits) -> Attempt:
        draft = self._editor.draft = deepcopy(self._draft)
        commits = self._history.in_order([*prerequisites, *self._commits])
        fixes = plan_fixes(
            commits,
            self._commits,
            draft.series,
            self._version,
            self._carrier,
            self._choices.fix_id,
            self._choices.advisories,
        )
        attempt = self._recorder.record(fixes)
        if not attempt.conflict:
            attempt.build = self._builds.build(draft, [fix.id for fix in fixes])
        return attempt

    def _prove(self, attempt: Attempt) -> None:
        assert attempt.build
        prover, patched = self._prover, None
        for fix in attempt.fixes:
            commits = [commit for commit in fix.commits if commit in self._commits]
            paths = self._carrier.tests_of(commits)
            if not (prover and paths):
                continue
            suite = read_suite(commits, paths, self._carrier.files_of(commits[-1]).layout)
            if suite is None:
                continue
            stock = self._builds.stock
            patched = patched or self._builds.unpacked(attempt.build.wheel)
            proof = prover.compare(suite, stock, patched)
            if proof.still_red and not proof.evidence and (release := self._release_commit):
                older = moved_to_release(suite, commits, paths, release)
                other = older and prover.compare(older, stock, patched)
                proof = other if other and other.evidence else proof
            prover.require_packages(proof)
            if proof.verdict is not PickVerdict.FAILED:
                proof = prover.with_regressions(proof, stock, patched)
            attempt.proofs[fix.id] = proof

    def _with_more_prerequisites(
        self, failed: Attempt, search: PrerequisiteSearch, known: Commits
    ) -> Attempt:
        prover = self._prover
        assert prover
        self._editor.note("Looking for earlier commits that make the tests pass.")

        def passes(commits: Commits) -> bool:
            build = self._attempt(commits).build
            if build is None:
                return False
            patched = self._builds.unpacked(build.wheel)
            return all(prover.now_passes(proof, patched) for proof in failed.failures)

        messages = [
            result.message for proof in failed.failures for result in proof.failing.values()
        ]
        found = search.to_pass(known, messages, passes)
        if found is None:
            return failed
        attempt = self._attempt(found)
        self._prove(attempt)
        return attempt
