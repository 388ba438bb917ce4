"""Running tests that come from upstream's repository on an unpacked build.

They are run in a folder that holds only the build and the tests, so no other copy of the project's
code is near. That also serves tests that live inside the package.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import tempfile
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from .._util.redaction import redact
from ..errors import BackpatchError
from ..releases.selection import Release
from ..workspace.series import Probe
from .events import Event, ending, foreign_origin, is_symptom, shorten
from .interpreter import Interpreter
from .probing import Prober, with_log
from .results import Failure, Run, RunOutcome

SECONDS_PER_TEST = 60
RUN_FOLDER = "build-with-tests"
_PLUGIN = "backpatch_upstream_plugin"
_MOST_CRASHES = 5
_WORST_LAST = ("setup", "passed", "skipped", "error", "failed")


@dataclass(frozen=True)
class UpstreamResult:
    """Of one test, or of a module that could not be loaded."""

    outcome: str  # passed, failed, skipped, or error: outside the test's own body
    message: str = ""
    asserted: bool = False
    needs_network: bool = False

    @property
    def is_red(self) -> bool:
        return self.outcome in ("failed", "error")

    @property
    def headline(self) -> str:
        return self.message.strip().partition("\n")[0]


Results = dict[str, UpstreamResult]


def environment_for(release: Release, requires: Collection[str], *, offline: bool) -> Interpreter:
    """A cached environment with pytest, `requires`, and what the release depends on."""
    from ..targets.wheel.environments import build_environment

    # Stock is installed too, so that the versions suit it. The build under test comes before it.
    stock = f"{release.project.name}=={release.version.public}"
    choices = [[stock, "pytest", *requires]]
    if find_spec("pytest"):  # ours is lent where the index, or the cache, has none
        choices += [[stock, *requires], *([[]] if offline and not requires else [])]
    errors = []
    for wanted in choices:
        try:
            return Interpreter.survey(build_environment(wanted, offline=offline).python_executable)
        except BackpatchError as error:
            errors.append(error)
    raise BackpatchError(
        f"There is no environment for the tests. Give one with --python. {errors[0]}"
    )


def run_tests(
    prober: Prober,
    tests: Path,
    wanted: Sequence[str],
    build: Path,
    package: str,
    log: Path,
    options: Sequence[str] = (),
) -> Results:
    """`wanted` are modules or tests of the folder `tests`. `options` go to pytest."""
    modules = list(dict.fromkeys(name.partition("::")[0] for name in wanted))
    results: Results = {}
    with tempfile.TemporaryDirectory(dir=build.parent) as name:
        scratch = Path(name).resolve()
        folder, order = scratch / RUN_FOLDER, scratch / "order"
        shutil.copytree(build, folder, copy_function=_link)
        shutil.copytree(tests, folder, copy_function=_replace, dirs_exist_ok=True)
        shutil.copy(Path(__file__).with_name("upstream_plugin.py"), scratch / f"{_PLUGIN}.py")
        (folder / "pytest.ini").touch()
        job = replace(prober.pytest_job(scratch, folder, package, log), folder=folder)
        job.variables["BACKPATCH_TESTS"] = str(order)
        arguments = ["-p", _PLUGIN, "--rootdir=.", "--continue-on-collection-errors", *options]
        # A test that crashes the process has failed, and the others still have to run.
        for _ in range(_MOST_CRASHES):
            asked = {"wanted": wanted, "done": list(results), "seconds": SECONDS_PER_TEST}
            order.write_text(json.dumps(asked), encoding="utf-8")
            status, events = prober.run_pytest(job, [*arguments, *modules])
            if status is None:
                raise BackpatchError(
                    f"The tests were stopped after {prober.time_limit:g} s. Their log is {log}."
                )
            if _read_events(events, folder, status, results):
                return results
            if not events:
                return dict.fromkeys(modules, _failure_to_start(log))
    raise BackpatchError(f"The tests crashed {_MOST_CRASHES} times. Their log is {log}.")


def run_upstream_probe(
    prober: Prober, probe: Probe, release: Release, build: Path, log: Path
) -> Run:
    project, started = release.project, time.monotonic()
    tests = project.matrix_folder / probe.folder
    run = _as_run(run_tests(prober, tests, probe.tests, build, project.series.package, log), probe)
    return with_log(run, log, started)


def _as_run(results: Results, probe: Probe) -> Run:
    """A stored probe's tests are all evidence, so each of them has to have run."""
    failures = tuple(
        Failure(test, result.message, is_symptom(probe, result.message, result.asserted))
        for test, result in results.items()
        if result.is_red
    )
    passed = sum(result.outcome == "passed" for result in results.values())
    if failures:
        return Run(RunOutcome.RED, "", passed, failures)
    if skipped := [result for result in results.values() if result.outcome == "skipped"]:
        return Run(RunOutcome.SKIPPED, skipped[0].headline)
    for test in probe.tests:
        if not any(found == test or found.startswith(f"{test}[") for found in results):
            return Run(RunOutcome.ERROR, f"{probe.folder} has no test {test}")
    return Run(RunOutcome.GREEN, "", passed)


def _read_events(events: list[Event], folder: Path, status: int, results: Results) -> bool:
    """Add to `results`, and say whether pytest came to its end."""
    finished = [event for event in events if event["kind"] == "finished"]
    if finished and (origin := foreign_origin(finished[0], folder)):
        raise BackpatchError(f"The tests imported {origin}, not the build under test.")
    for event in (event for event in events if event["kind"] in _WORST_LAST):
        result = _result_of(event)
        results[event["node"]] = max(results.get(event["node"], result), result, key=_rank)
    for test, result in results.items():
        if result.outcome == "setup" and finished:
            results[test] = UpstreamResult("skipped", "pytest was ended in the middle of it")
        elif result.outcome == "setup":
            crash = f"Crash: the process ended with {ending(status)}"
            results[test] = UpstreamResult("failed", crash)
    return bool(finished)


def _result_of(event: Event) -> UpstreamResult:
    if event.get("xfail"):
        return UpstreamResult("skipped", "it is marked as expected to fail")
    message, asserted = shorten(event.get("message", "")), event.get("asserted", False)
    needs_network = bool(event.get("needs_network")) and not asserted
    return UpstreamResult(event["kind"], message, asserted, needs_network)


def _rank(result: UpstreamResult) -> int:
    return _WORST_LAST.index(result.outcome)


def _failure_to_start(log: Path) -> UpstreamResult:
    """pytest reports nothing to a plugin when a conftest.py or an option is at fault."""
    lines = redact(log.read_text(encoding="utf-8", errors="replace")).strip().splitlines()
    raised = [line.removeprefix("E ").strip() for line in lines if re.search(r"(?i)error:", line)]
    return UpstreamResult("error", (raised or lines or ["pytest printed nothing"])[-1])


def _link(source: str, target: str) -> None:
    """Python files are linked, as a build may be gigabytes. Tests may write to any other."""
    is_code = source.endswith((".py", ".so"))
    try:
        (os.link if is_code else shutil.copy)(source, target)
    except OSError:
        shutil.copy(source, target)


def _replace(source: str, target: str) -> None:
    Path(target).unlink(missing_ok=True)  # it may be a link into the build
    shutil.copy(source, target)
