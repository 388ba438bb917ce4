"""What a pick comes to for each fix, and what a person should look at."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from .._util.words import listed
from ..maintain.range_edits import in_words
from ..merge.hunks import EXACTLY
from .carrying import CarriedCommit, Carrier
from .commits import UpstreamCommit
from .grouping import PlannedFix, lacks_patch
from .history import History
from .inert_edits import code_of
from .layout import text_of
from .proof import PickVerdict, Proof
from .recording import Attempt
from .results import PickedFix

_MOST_LISTED = 5
_ADVISORY = re.compile(r"CVE-\d{4}-\d{4,}|GHSA(-[a-z0-9]{4}){3}")
_PACKAGING = re.compile(r"(setup\.(py|cfg)|pyproject\.toml|requirements\.txt)")
_REQUIREMENT = re.compile(r"[A-Za-z][\w.\[\]-]* ?(?:>=|<=|==|!=|~=|<|>) ?\d[^\"'\n]*")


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
        lacking = [v for v in draft.lock if any(lacks_patch(fix, v) for fix in fixes)]
        if versions := in_words(lacking, draft.lock):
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
        *_merge_remarks(() if conflicts else merges),
        *(_proof_remarks(proof) if proof else ()),
        *_history_remarks(planned, carrier, history, taken),
        *_advisory_remarks(planned, fix.advisories),
        *_file_remarks(planned, carrier),
    )
    variant = None if attempt.failures else fix.variant(attempt.version)
    patch = attempt.draft.path_of(variant.file) if variant else None
    commits = tuple(map(str, planned.commits))
    upstream = str(fix.upstream) if fix.upstream.parts else ""
    return PickedFix(fix.id, commits, verdict, reason, patch, upstream, proof, conflicts, remarks)


def _merge_remarks(merges: Sequence[CarriedCommit]) -> Iterator[str]:
    for carried in merges:
        for placement in carried.result.placements:
            is_plain = placement.detail in (EXACTLY, "as a new file") or not placement.line
            if placement.status == "upstream" or (placement.status == "placed" and not is_plain):
                how = "merged" if placement.status == "placed" else "left as it is"
                yield f"{placement.path}:{placement.line}: {how}: {placement.detail}"
        if carried.remark:
            yield carried.remark


def _file_remarks(fix: PlannedFix, carrier: Carrier) -> Iterator[str]:
    others = [(commit, path) for commit in fix.commits for path in carrier.files_of(commit).others]
    for commit, path in others:
        if _PACKAGING.fullmatch(path.removeprefix(carrier.files_of(commit).layout.root)):
            texts = (text_of(tree, path) for tree in (commit.before, commit.after))
            old, new = (set(map(str.strip, _REQUIREMENT.findall(text))) for text in texts)
            if new - old:
                wanted = ", ".join(sorted(new - old))
                yield f"{path} now asks for {wanted}. The wheel does not, so pin it yourself"
    if others:
        paths = sorted({path for _, path in others})
        yield f"left out, as no wheel holds them: {listed(paths, _MOST_LISTED)}"


def _advisory_remarks(fix: PlannedFix, recorded: Sequence[str]) -> Iterator[str]:
    """A message may name an advisory that the commit only follows up, so none is assumed."""
    texts = (f"{commit.message.subject} {commit.message.body}" for commit in fix.commits)
    named = dict.fromkeys(found[0] for text in texts for found in _ADVISORY.finditer(text))
    if named and not recorded:
        yield f"its message names {', '.join(named)}. If it closes that, pick it with --advisory"


def _proof_remarks(proof: Proof) -> Iterator[str]:
    if proof.suite.on_release_tests:
        yield "the commit's tests need newer code, so its changes were made to the release's tests"
    if proof.verdict is PickVerdict.PROVED:
        if not proof.is_strong:
            yield "the evidence is weak: stock only lacks a name that the fix adds"
        for test, result in list(proof.still_red.items())[:_MOST_LISTED]:
            yield f"red on both builds: {test}: {result.headline}"
    for test, result in list(proof.not_run.items())[:_MOST_LISTED]:
        why = "it needs the network" if result.needs_network else result.headline
        yield f"not run: {test}: {why}"


def _history_remarks(
    fix: PlannedFix, carrier: Carrier, history: History, taken: Sequence[str]
) -> Iterator[str]:
    """`taken` are the commits that the series has."""
    for commit in fix.commits:
        remarks: dict[str, str] = {}  # by subject: a fix that went to two branches is one fix
        relations = history.later(commit, carrier.files_of(commit).code, fix.advisories)
        for later, relation in relations.items():
            if len(remarks) == _MOST_LISTED:
                break
            if later.id not in taken and _changes_code(later, carrier):
                remarks.setdefault(later.message.subject, f"a later commit {relation}: {later}")
        yield from remarks.values()
    if not carrier.tests_of(fix.commits):
        for child in history.children(fix.commits[-1]):
            if carrier.files_of(child).tests and not carrier.files_of(child).code:
                yield f"the next commit has only tests. To prove the fix, pick it too: {child}"


def _changes_code(commit: UpstreamCommit, carrier: Carrier) -> bool:
    """Rather than only tests, documents, docstrings or comments."""
    for path in carrier.files_of(commit).code:
        old, new = commit.before.read(path), commit.after.read(path)
        if not (old and new and (code := code_of(old.data)) and code == code_of(new.data)):
            return True
    return False
