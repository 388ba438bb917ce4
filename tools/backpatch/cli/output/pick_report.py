"""A pick's result, for a person and as JSON."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from ...matrix.upstream_tests import UpstreamResult
from ...pick.proof import PickVerdict, kind_of_failure
from ...pick.results import PickedFix, PickResult
from . import console
from .hints import command_hint, short_path

_MOST_TESTS = 5
_LONGEST_MESSAGE = 160


def print_pick(result: PickResult, *, searched: bool) -> None:
    """`searched` says that prerequisites were asked for."""
    for fix in result.fixes:
        verdict = f"{fix.verdict.value}: " if fix.verdict else ""
        console.say(f"{fix.id}: {verdict}{fix.reason}", bold=True)
        _print_rows(_rows(fix))
    console.say(f"{result.project} {result.release}: {result.verdict.value}", bold=True)
    needs = "needs" if result.prerequisites_suffice else "may need"
    _print_rows(
        [
            *((needs, commit) for commit in result.depends_on),
            *(("review", remark) for remark in result.review),
            *([("logs", str(result.logs))] if result.verdict is PickVerdict.FAILED else []),
        ]
    )
    if result.wheel:
        console.say(result.wheel)
    console.note(_next_step(result, searched))


def pick_as_json(result: PickResult) -> dict[str, object]:
    return {
        "project": result.project,
        "release": result.release,
        "verdict": result.verdict.value,
        "wheel": result.wheel and str(result.wheel),
        "fixes": [_fix_as_json(fix) for fix in result.fixes],
        "depends_on": result.depends_on,
        "review": result.review,
        "changed": [short_path(path) for path in result.changed],
    }


def _print_rows(rows: Iterable[tuple[str, str]]) -> None:
    for label, text in rows:
        console.say(f"  {label:9} {text}")


def _rows(fix: PickedFix) -> Iterator[tuple[str, str]]:
    yield from (("commit", commit) for commit in fix.commits)
    if fix.patch:
        yield "patch", short_path(fix.patch)
    if fix.upstream:
        yield "upstream", fix.upstream
    for conflict in fix.conflicts:
        yield "conflict", f"{conflict.path}:{conflict.line}: {conflict.detail}"
    if fix.proof:
        yield from _test_rows("evidence", "on stock", fix.proof.evidence)
        yield from _test_rows("broken", "patched", fix.proof.regressions)
        if fix.verdict is PickVerdict.FAILED:
            yield from _test_rows("still red", "patched", fix.proof.still_red)
        if fix.proof.rest:
            yield "also", fix.proof.rest
    yield from (("review", remark) for remark in fix.review)


def _test_rows(
    label: str, build: str, results: Mapping[str, UpstreamResult]
) -> Iterator[tuple[str, str]]:
    # Failed assertions say most, so they are the ones shown.
    ranked = sorted(results.items(), key=lambda item: not item[1].asserted)
    for test, result in ranked[:_MOST_TESTS]:
        yield label, test[:_LONGEST_MESSAGE]
        yield "", f"  {build}, {kind_of_failure(result)}: {result.headline[:_LONGEST_MESSAGE]}"
    if len(results) > _MOST_TESTS:
        yield label, f"and {len(results) - _MOST_TESTS} more"


def _next_step(result: PickResult, searched: bool) -> str:
    pin = f"{result.project}=={result.release}"
    if result.verdict is PickVerdict.UPSTREAM:
        return "There is nothing to patch, so nothing was written."
    if result.verdict is PickVerdict.CONFLICT:
        edit = (
            f"the conflict with {command_hint('edit', pin)} and {command_hint('save')}. The same "
            "pick then proves and builds it."
        )
        if result.prerequisites_suffice:
            return f"Next, add --prerequisites to take those commits too. Or resolve {edit}"
        if not searched:
            return f"Next, --prerequisites looks further for commits to take. Or resolve {edit}"
        return f"No small set of earlier commits makes it merge. Resolve {edit}"
    if result.verdict is PickVerdict.FAILED:
        search = (
            "No earlier commits make them pass."
            if searched
            else "--prerequisites looks for earlier commits that the tests need."
        )
        return (
            f"Nothing was written. {search} -k 'not NAME' leaves a test out, and --no-probes adds "
            f"the fix unproved, for {command_hint('edit', pin)}."
        )
    return f"Next, pin it: {command_hint('pin', 'requirements.txt', *_place(result))}."


def _place(result: PickResult) -> list[str]:
    folder = str(result.wheel.parent) if result.wheel else "dist"
    return [] if folder == "dist" else [folder]


def _fix_as_json(fix: PickedFix) -> dict[str, object]:
    proof = fix.proof
    tests = proof and {
        "evidence": _tests_as_json(proof.evidence),
        "regressions": _tests_as_json(proof.regressions),
        "still_red": _tests_as_json(proof.still_red),
        "not_run": _tests_as_json(proof.not_run),
    }
    return {
        "fix": fix.id,
        "commits": fix.commits,
        "verdict": fix.verdict and fix.verdict.value,
        "reason": fix.reason,
        "patch": fix.patch and short_path(fix.patch),
        "upstream": fix.upstream or None,
        "conflicts": [conflict.to_json() for conflict in fix.conflicts],
        "tests": tests,
        "review": fix.review,
    }


def _tests_as_json(results: Mapping[str, UpstreamResult]) -> list[dict[str, str]]:
    return [
        {"test": test, "kind": kind_of_failure(result), "message": result.message}
        for test, result in results.items()
    ]
