"""One try at a pick, and what it comes to for each fix."""

from __future__ import annotations

from dataclasses import dataclass, field

from packaging.version import Version

from ..maintain.draft import SeriesDraft
from . import review
from .carrying import CarriedCommit, Carrier
from .history import History
from .proof import PickVerdict, Proof
from .recording import PlannedFix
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
    commits, upstream = (
        tuple(map(str, planned.commits)),
        str(fix.upstream) if fix.upstream.parts else "",
    )
    return PickedFix(fix.id, commits, verdict, reason, patch, upstream, proof, conflicts, remarks)
