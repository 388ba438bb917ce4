"""What a cell's two runs mean."""

from __future__ import annotations

from packaging.version import Version

from ..workspace import BugStatus, Fix
from .results import Failure, ProbeVerdict, Run, RunOutcome


def judge(fix: Fix, version: Version, stock: Run, patched: Run | None) -> tuple[ProbeVerdict, str]:
    """The verdict and its reason. `patched` is None where the release gets no patch at all."""
    if patched and patched.outcome is RunOutcome.NO_BUILD:
        return ProbeVerdict.FAILED, patched.reason
    if patched and patched.outcome is RunOutcome.NOT_NEEDED:
        patched = None
    for side, run in (("stock", stock), ("the patched build", patched)):
        if run and run.outcome in (RunOutcome.ERROR, RunOutcome.NO_BUILD):
            return ProbeVerdict.ERROR, f"on {side}: {run.reason}"
    for failure in stock.failures:
        if not failure.is_symptom:
            return (
                ProbeVerdict.ERROR,
                f"stock fails, but not with the fix's symptom: {_line(failure)}",
            )
    for run in (stock, patched):
        if run and run.outcome is RunOutcome.SKIPPED:
            return ProbeVerdict.SKIPPED, run.reason
    partial = None if fix.variant(version) else fix.partial(version)
    if partial:
        return _judge_partial(partial.has, patched or stock)
    if stock.outcome is RunOutcome.RED and not (patched and fix.variant(version)):
        upstream = fix.bug_status(version) is BugStatus.UPSTREAM
        excuse = "the series lists it as upstream" if upstream else "no patch applies to it"
        return ProbeVerdict.FAILED, f"stock has the bug, and {excuse}: {_line(stock.failures[0])}"
    if patched and patched.outcome is RunOutcome.RED:
        return ProbeVerdict.FAILED, f"the patched build fails: {_line(patched.failures[0])}"
    if stock.outcome is RunOutcome.GREEN:
        return ProbeVerdict.UPSTREAM, "stock passes the probe"
    return ProbeVerdict.PROVED, f"stock fails with {_headline(stock.failures[0])}"


def _judge_partial(declared: tuple[str, ...], run: Run) -> tuple[ProbeVerdict, str]:
    if run.outcome is RunOutcome.GREEN:
        return (
            ProbeVerdict.UPSTREAM,
            "the series lists it as partial, yet it passes the whole probe",
        )
    has = ", ".join(run.covered) or "none of the fix"
    if set(declared) != set(run.covered):
        return (
            ProbeVerdict.FAILED,
            f"the series says it has {', '.join(declared)}, but it has {has}",
        )
    return ProbeVerdict.PARTIAL, f"the release has only: {has}"


def _headline(failure: Failure) -> str:
    return failure.message.partition("\n")[0]


def _line(failure: Failure) -> str:
    return f"{failure.test}: {_headline(failure)}"
