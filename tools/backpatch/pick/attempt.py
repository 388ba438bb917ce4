"""One try at a pick, and what it comes to for each fix."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import Version

from .._util.atomic import replacing
from ..maintain.draft import SeriesDraft
from . import review
from .carrying import CarriedCommit, Carrier
from .grouping import PlannedFix, lacks_patch
from .history import History
from .proof import PickVerdict, Proof
from .recording import record_probe
from .results import PickedFix
from .trial_builds import TrialBuild


@dataclass
class Attempt:
    """The picked commits with one set of prerequisites, in a draft of their own."""

    draft: SeriesDraft
    version: Version
    fixes: list[PlannedFix]
    merges: dict[str, list[CarriedCommit]]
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
                record_probe(self.draft, self.draft.series.fix(fix_id), proof)
        if self.build is None:
            return None, self.draft.commit()
        wheel = output / self.build.wheel.name
        with replacing(wheel) as copy, self.build.wheel.open("rb") as source:
            shutil.copyfileobj(source, copy)
            return wheel, self.draft.commit()


def release_remarks(attempt: Attempt, *, is_tagged: bool) -> Iterator[str]:
    build, draft = attempt.build, attempt.draft
    if build and not attempt.failures:
        if build.from_source:
            yield "it was built from the sdist, for this machine, as compiled code changes"
        if build.left_out:
            yield f"the wheel lacks {', '.join(build.left_out)}: `backpatch status` says why"
        proofs = attempt.proofs.values()
        is_unseen = proofs and all(each.always_green and not each.evidence for each in proofs)
        if is_unseen and any(fix.is_prerequisite for fix in attempt.fixes):
            yield "the bug may have come with the prerequisites. If so, you need none of this"
        fixes = [draft.series.fix(fix.id) for fix in attempt.fixes]
        lacking = (v for v in draft.lock if any(lacks_patch(fix, v) for fix in fixes))
        if versions := ", ".join(map(str, lacking)):
            yield f"other locked releases have no patch yet: {versions}. Run `backpatch port`"
    if not is_tagged:
        yield f"the clone has no tag for {attempt.version}, so it cannot say what is upstream"


def describe_fix(
    attempt: Attempt, planned: PlannedFix, carrier: Carrier, history: History, *, tested: bool
) -> PickedFix:
    series = attempt.draft.series
    fix, proof = series.fix(planned.id), attempt.proofs.get(planned.id)
    merges = attempt.merges.get(planned.id, [])
    conflicts = merges[-1].result.conflicts if merges else ()
    verdict: PickVerdict | None
    if conflicts:
        total = len(merges[-1].result.placements)
        verdict, reason = PickVerdict.CONFLICT, f"{len(conflicts)} of {total} changes do not merge"
    elif planned.is_prerequisite or not attempt.build:
        verdict, reason = None, "prerequisite" if attempt.build else "waiting"
    elif proof:
        verdict, reason = proof.verdict, proof.reason
    else:
        verdict = PickVerdict.NO_PROBE
        reason = "the commit has no test" if tested else "no test was run"
    taken = [origin.commit for each in series.fixes for origin in each.origins]
    remarks = (
        *review.merge_remarks(() if conflicts else merges),
        *(review.proof_remarks(proof) if proof else ()),
        *review.history_remarks(planned, carrier, history, taken),
        *review.advisory_remarks(planned, fix.advisories),
        *review.file_remarks(planned, carrier),
    )
    variant = None if attempt.failures else fix.variant(attempt.version)
    patch = attempt.draft.path_of(variant.file) if variant else None
    commits = tuple(map(str, planned.commits))
    upstream = str(fix.upstream) if fix.upstream.parts else ""
    return PickedFix(fix.id, commits, verdict, reason, patch, upstream, proof, conflicts, remarks)
