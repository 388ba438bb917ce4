"""What a person should look at in a picked fix."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from .._util.words import listed
from ..merge.hunks import EXACTLY
from .carrying import CarriedCommit, Carrier
from .commits import UpstreamCommit
from .grouping import PlannedFix
from .history import History
from .inert_edits import code_of
from .layout import text_of
from .proof import PickVerdict, Proof

_MOST_LISTED = 5
_ADVISORY = re.compile(r"CVE-\d{4}-\d{4,}|GHSA(-[a-z0-9]{4}){3}")
_PACKAGING = re.compile(r"(setup\.(py|cfg)|pyproject\.toml|requirements\.txt)")
_REQUIREMENT = re.compile(r"[A-Za-z][\w.\[\]-]* ?(?:>=|<=|==|!=|~=|<|>) ?\d[^\"'\n]*")


def merge_remarks(merges: Sequence[CarriedCommit]) -> Iterator[str]:
    for carried in merges:
        for placement in carried.result.placements:
            is_plain = placement.detail in (EXACTLY, "as a new file") or not placement.line
            if placement.status == "upstream" or (placement.status == "placed" and not is_plain):
                how = "merged" if placement.status == "placed" else "left as it is"
                yield f"{placement.path}:{placement.line}: {how}: {placement.detail}"
        if carried.remark:
            yield carried.remark


def file_remarks(fix: PlannedFix, carrier: Carrier) -> Iterator[str]:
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


def advisory_remarks(fix: PlannedFix, recorded: Sequence[str]) -> Iterator[str]:
    """A message may name an advisory that the commit only follows up, so none is assumed."""
    texts = (f"{commit.message.subject} {commit.message.body}" for commit in fix.commits)
    named = dict.fromkeys(found[0] for text in texts for found in _ADVISORY.finditer(text))
    if named and not recorded:
        yield f"its message names {', '.join(named)}. If it closes that, pick it with --advisory"


def proof_remarks(proof: Proof) -> Iterator[str]:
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


def history_remarks(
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
