"""Writing picked commits into a draft of the series."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path

from packaging.version import Version

from .._util.atomic import replacing
from ..diff import Message
from ..errors import BackpatchError, Finding
from ..maintain import naming, upstream_copy, variants
from ..maintain.draft import SeriesDraft
from ..maintain.editor import SeriesEditor
from ..maintain.needs import note_needs
from ..maintain.stack import StackedFix, stack_of
from ..maintain.upstream_tags import ReleaseTags
from ..tree import Changes, net_changes
from ..workspace import Fix
from .carrying import CarriedCommit, Carrier
from .clone import commit_link
from .grouping import PlannedFix
from .proof import PickVerdict, Proof
from .trial_builds import TrialBuild


@dataclass
class Attempt:
    """The picked commits with one set of prerequisites, in a draft of their own."""

    draft: SeriesDraft
    version: Version
    fixes: list[PlannedFix]
    merges: dict[str, list[CarriedCommit]]  # of the fixes that needed one
    build: TrialBuild | None = None  # None after a conflict
    proofs: dict[str, Proof] = field(default_factory=dict)

    @property
    def failures(self) -> list[Proof]:
        return [proof for proof in self.proofs.values() if proof.verdict is PickVerdict.FAILED]

    @property
    def conflict(self) -> CarriedCommit | None:
        return next((each[-1] for each in self.merges.values() if not each[-1].result.clean), None)

    def write(self, output: Path) -> tuple[Path | None, list[Path]]:
        """The wheel and the workspace's changed files. A failed test writes neither."""
        if self.failures:
            return None, []
        for fix_id, proof in self.proofs.items():
            if proof.evidence and not self.draft.series.fix(fix_id).probe:
                _record_probe(self.draft, self.draft.series.fix(fix_id), proof)
        if self.build is None:
            return None, self.draft.commit()
        wheel = output / self.build.wheel.name
        with replacing(wheel) as copy, self.build.wheel.open("rb") as source:
            shutil.copyfileobj(source, copy)
            return wheel, self.draft.commit()


@dataclass(frozen=True)
class Recorder:
    editor: SeriesEditor
    version: Version
    carrier: Carrier
    tags: ReleaseTags
    address: str  # of upstream's repository

    def record(self, fixes: list[PlannedFix]) -> Attempt:
        """Add the fixes to the editor's draft."""
        draft, merges, stuck = self.editor.draft, {}, False
        known = [fix.id for fix in draft.series.fixes]
        for at, planned in enumerate(fixes):
            if planned.id not in known:
                before = next((later.id for later in fixes[at:] if later.id in known), None)
                title = self._message(planned).subject
                draft.text.add_fix({"id": planned.id, "title": title}, before)
            self._refuse_other_fix(draft.series.fix(planned.id), planned)
            self._describe(draft, planned)
            if draft.series.fix(planned.id).variant(self.version):
                continue
            if not stuck:
                merges[planned.id] = self._store_patch(draft, planned)
                stuck = not merges[planned.id][-1].result.clean
            if stuck:
                self._store_upstream_copy(draft, planned)
            elif planned.id not in known and not planned.is_prerequisite:
                needs = [each.id for each in fixes[:at] if each.is_prerequisite]
                draft.extend_in_fix(planned.id, "needs", needs)
        return Attempt(draft, self.version, fixes, merges)

    def _refuse_other_fix(self, fix: Fix, planned: PlannedFix) -> None:
        held = {origin.commit for origin in fix.origins}
        new = [c.short_id for c in self.carrier.with_code(planned.commits) if c.id not in held]
        if new and fix.variant(self.version):
            raise BackpatchError(
                f"{fix.id} has a patch for {self.version} already, without {', '.join(new)}. "
                f"Give another --id, or run `backpatch drop {fix.id}` and pick all of its commits."
            )

    def _describe(self, draft: SeriesDraft, planned: PlannedFix) -> None:
        fix = draft.series.fix(planned.id)
        links = (commit_link(self.address, commit.id) for commit in planned.commits)
        draft.extend_in_fix(fix.id, "links", filter(None, links))
        draft.extend_in_fix(fix.id, "advisories", planned.advisories)
        with_code = (commit.id for commit in self.carrier.with_code(planned.commits))
        self.tags.record(draft, fix.id, with_code, self.version)
        for commit in planned.commits:
            if all(origin.commit != commit.id for origin in fix.origins):
                origin = {"commit": commit.id, "repository": self.address}
                draft.text.add_origin(fix.id, {**origin, "author": commit.message.author})

    def _store_patch(self, draft: SeriesDraft, planned: PlannedFix) -> list[CarriedCommit]:
        earlier = takewhile(lambda fix: fix.id != planned.id, draft.series.fixes)
        stack = stack_of(self.editor, self.version, list(earlier))
        carried = self.carrier.carry_all(self.carrier.with_code(planned.commits), stack.tree)
        if carried[-1].result.clean:
            layer = StackedFix(self._message(planned), stack.tree, _net_changes(carried))
            variants.record(draft, planned.id, stack, layer)
            note_needs(draft, planned.id, stack)
        return carried

    def _store_upstream_copy(self, draft: SeriesDraft, planned: PlannedFix) -> None:
        if any(map(upstream_copy.is_upstream_copy, draft.series.fix(planned.id).variants)):
            return
        commits = self.carrier.with_code(planned.commits)
        base = self.carrier.base_of(commits[0])
        carried = self.carrier.carry_all(commits, base)
        if not carried[-1].result.clean:
            raise Finding(
                f"{carried[-1].commit} conflicts with the release, and does not follow from "
                f"{commits[0].short_id} either. Pick them as fixes of their own, without --id."
            )
        file = f"{planned.id}/{upstream_copy.FILE_NAME}"
        message, changes = self._message(planned), _net_changes(carried)
        data = upstream_copy.format_upstream_copy(message, base, changes)
        draft.files[draft.path_of(file)] = data
        draft.text.add_patch(planned.id, {"file": file, "releases": []}, 0)

    def _message(self, planned: PlannedFix) -> Message:
        commits = self.carrier.with_code(planned.commits)
        message = naming.message_for([commit.message for commit in commits], planned.id)
        trailers = [
            f"Upstream-Repository: {self.address}",
            *(f"Upstream-Commit: {commit.id}" for commit in commits),
            *(f"Advisory: {advisory}" for advisory in planned.advisories),
        ]
        return replace(message, body=f"{message.body}\n\n".lstrip() + "\n".join(trailers))


def _record_probe(draft: SeriesDraft, fix: Fix, proof: Proof) -> None:
    """Keep the tests, so that `backpatch test` proves the fix again with no clone."""
    folder = f"probes/{fix.id}"
    for path, file in proof.suite.files.items():
        draft.files[draft.project.matrix_folder / folder / path] = file.data
    values = {
        "file": f"{folder}/{proof.probe_tests[0].partition('::')[0]}",
        "folder": folder,
        "tests": proof.probe_tests,
        "fails-with": proof.fails_with,
        "requires": list(proof.requires) or None,
        "real": f"The wheel's code, under upstream's tests of {proof.suite.commit.short_id}.",
    }
    draft.text.add_probe(fix.id, values)


def _net_changes(carried: Sequence[CarriedCommit]) -> Changes:
    changes = {path: file for each in carried for path, file in each.result.changes.items()}
    return net_changes(carried[0].target, changes)
