"""Running one probe on one unpacked build, in a process of its own."""

from __future__ import annotations

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .._util.redaction import redact
from ..releases.selection import Release
from ..workspace.series import Probe
from .interpreter import Interpreter
from .results import Failure, Run, RunOutcome

DEFAULT_TIME_LIMIT = 600
_PLUGIN = "backpatch_probe_plugin"
_LONGEST_MESSAGE = 600
_LOG_TAIL = 6000
_WITHHELD = (
    *("PIP_", "UV_"),  # these may hold the index's password
    *("PYTEST_ADDOPTS", "PYTHONOPTIMIZE"),  # these could drop tests or assertions
    "PYTHONDONTWRITEBYTECODE",  # a build's second probe starts faster with bytecode
)


@dataclass(frozen=True)
class ProbeSubject:
    """What a probe runs on."""

    release: Release
    build: Path
    stock: Path
    scratch: Path


@dataclass(frozen=True)
class Prober:
    python: Interpreter
    time_limit: float = DEFAULT_TIME_LIMIT
    cancelled: threading.Event = field(default_factory=threading.Event)

    def run(
        self, probe: Probe, subject: ProbeSubject, log: Path, options: Sequence[str] = ()
    ) -> Run:
        """`options` go to pytest."""
        matrix = subject.release.project.matrix_folder.absolute()
        started = time.monotonic()
        log.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=subject.scratch.parent) as name:
            folder = Path(name)
            shutil.copy(Path(__file__).with_name("plugin.py"), folder / f"{_PLUGIN}.py")
            (folder / "pytest.ini").write_text("[pytest]\n")
            (folder / "events").touch()
            command = [
                *(self.python.executable, "-m", "pytest", "-c", str(folder / "pytest.ini")),
                *(f"--rootdir={matrix}", f"--confcutdir={matrix}", f"--basetemp={folder / 'tmp'}"),
                *("-p", _PLUGIN, "-p", "no:cacheprovider", "--tb=short", "--color=no"),
                *(*options, str(matrix / probe.file)),
            ]
            status = self._wait_for(command, folder, _variables(subject, folder), log)
            lines = (folder / "events").read_text(encoding="utf-8").split("\n")[:-1]
        if status is None:
            run = Run(RunOutcome.ERROR, f"stopped at the time limit of {self.time_limit:g} s")
        else:
            run = _interpret([json.loads(line) for line in lines], status, probe, subject.build)
        text = redact(log.read_text(encoding="utf-8", errors="replace"))
        log.write_text(text, encoding="utf-8")
        tail = "" if run.outcome is RunOutcome.GREEN else text[-_LOG_TAIL:]
        seconds = round(time.monotonic() - started, 2)
        return replace(run, seconds=seconds, log=str(log), log_tail=tail)

    def _wait_for(
        self, command: list[str], folder: Path, variables: dict[str, str], log: Path
    ) -> int | None:
        """The exit status, or None if it had to be stopped."""
        deadline = time.monotonic() + self.time_limit
        with log.open("wb") as output:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        try:
            while time.monotonic() < deadline and not self.cancelled.is_set():
                with suppress(subprocess.TimeoutExpired):
                    return process.wait(0.2)
            return None
        finally:
            # The whole group, so that nothing the probe started outlives it.
            with suppress(ProcessLookupError, PermissionError, AttributeError):
                os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            process.wait()


def _variables(subject: ProbeSubject, folder: Path) -> dict[str, str]:
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(_WITHHELD)
    }
    paths = [str(subject.build), str(folder), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {
        "OMP_NUM_THREADS": "1",  # cells already run side by side
        **inherited,
        "PYTHONPATH": os.pathsep.join(paths),
        "PYTHONUNBUFFERED": "1",
        "BACKPATCH_BUILD": str(subject.build),
        "BACKPATCH_STOCK": str(subject.stock),
        "BACKPATCH_SCRATCH": str(subject.scratch),
        "BACKPATCH_RELEASE": subject.release.version.public,
        "BACKPATCH_PACKAGE": subject.release.project.series.package.replace("/", "."),
        "BACKPATCH_EVENTS": str(folder / "events"),
    }


def _interpret(events: list[dict[str, Any]], status: int, probe: Probe, build: Path) -> Run:
    passed, failed, errors, skipped, finished = (
        [event for event in events if event["kind"] == kind]
        for kind in ("passed", "failed", "error", "skipped", "finished")
    )
    if errors:
        return Run(RunOutcome.ERROR, f"{errors[0]['test']}: {_short(errors[0]['message'])}")
    # pytest exits with 5 when it ran no test.
    if not finished or status not in ((1,) if failed else (0, 5)):
        cause = f"signal {-status}" if status < 0 else f"exit status {status}"
        return Run(RunOutcome.ERROR, f"the probe's process ended with {cause}")
    origin = finished[0]["origin"]
    if origin and build.resolve() not in Path(origin).resolve().parents:
        return Run(RunOutcome.ERROR, f"the probe imported {origin}, not the build under test")
    failures = tuple(
        Failure(event["test"], _short(event["message"]), _is_symptom(event, probe))
        for event in failed
    )
    if skipped and not failures:
        return Run(RunOutcome.SKIPPED, _short(skipped[0]["message"]))
    if not passed and not failures:
        return Run(RunOutcome.ERROR, "the probe has no test")
    lacking = {name for event in (*failed, *skipped) for name in event.get("covers", ())}
    covered = tuple(sorted({name for event in passed for name in event["covers"]} - lacking))
    return Run(RunOutcome.RED if failures else RunOutcome.GREEN, "", len(passed), failures, covered)


def _is_symptom(event: dict[str, Any], probe: Probe) -> bool:
    if probe.fails_with:
        return bool(re.search(probe.fails_with, event["message"]))
    return bool(event["asserted"])


def _short(message: str) -> str:
    message = redact(message).encode(errors="replace").decode()
    return message if len(message) <= _LONGEST_MESSAGE else message[:_LONGEST_MESSAGE] + "..."
