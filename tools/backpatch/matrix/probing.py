"""Running one probe on one unpacked build, in a process of its own."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from .._util.redaction import redact
from ..releases.selection import Release
from ..workspace.bundles import bundle_origin
from ..workspace.series import Probe
from .events import Event, interpret, shorten
from .interpreter import Interpreter
from .processes import ForkServers, Job, Preload, inherited_variables
from .results import Run, RunOutcome, Tier

DEFAULT_TIME_LIMIT = 600
_PLUGIN = "backpatch_probe_plugin"
# pytest and unittest only warn of a test that returns False or a coroutine, asserts a tuple, or
# fails in a thread.
_PYTEST_INI = """[pytest]
filterwarnings = error:Test functions should return|Expected None, but|Exception in thread
    error:It is deprecated to return a value|assertion is always true
"""
_LOG_TAIL = 6000
_IMPORT_EACH = "import importlib, sys; [importlib.import_module(name) for name in sys.argv[1:]]"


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
    tier: Tier = Tier.CPU
    servers: ForkServers = field(default_factory=ForkServers)
    bytecode: Path | None = None  # a folder in which runs share what they compile

    def run(
        self, probe: Probe, subject: ProbeSubject, log: Path, options: Sequence[str] = ()
    ) -> Run:
        """`options` go to pytest."""
        started, matrix = time.monotonic(), subject.release.project.matrix_folder.absolute()
        arguments = [f"--rootdir={matrix}", f"--confcutdir={matrix}"]
        if probe.crashes_with:  # what pytest has captured dies with it
            arguments.append("--capture=no")
        with self._job_for(subject, log) as job:
            if self.tier is Tier.CPU:  # CUDA does not survive a fork, so its probes start afresh
                job = replace(job, bytecode=self.bytecode or job.folder)
            arguments += [*options, str(matrix / probe.file)]
            status, events = self.run_pytest(job, arguments, self._preload(subject))
        if status is None:
            run = Run(RunOutcome.ERROR, f"stopped at the time limit of {self.time_limit:g} s")
        else:
            run = interpret(events, status, log.read_bytes(), probe, subject.build)
        return with_log(run, log, started)

    def import_error(self, modules: Sequence[str], subject: ProbeSubject) -> str | None:
        """Why the build's modules cannot be imported, if they cannot."""
        with self._job_for(subject) as job:
            command = [self.python.executable, "-c", _IMPORT_EACH, *modules]
            status = self._run_job(replace(job, command=command), Preload(self.python.executable))
            lines = job.log.read_text(encoding="utf-8", errors="replace").strip().splitlines()
        return None if status == 0 else shorten("".join(lines[-1:]) or "the import did not end")

    def pytest_job(self, folder: Path, build: Path, package: str, log: Path) -> Job:
        """Puts the plugin, and what this Python borrows from ours, in the empty `folder`."""
        shutil.copy(Path(__file__).with_name("plugin.py"), folder / f"{_PLUGIN}.py")
        (folder / "pytest.ini").write_text(_PYTEST_INI)
        for path in self.python.borrowed:
            (folder / path.name).symlink_to(path)
        command = [self.python.executable, "-m", "pytest", "-c", "pytest.ini", "-p", _PLUGIN]
        command += [
            "-p",
            "no:cacheprovider",
            "--tb=short",
            "--color=no",
            f"--basetemp={folder}/tmp",
        ]
        paths = filter(None, [str(build), str(folder), os.environ.get("PYTHONPATH")])
        variables = {
            **inherited_variables(),
            "PYTHONPATH": os.pathsep.join(paths),
            "BACKPATCH_PACKAGE": package.replace("/", "."),
            "BACKPATCH_EVENTS": str(folder / "events"),
        }
        return Job(command, folder, variables, log.absolute())

    def run_pytest(
        self, job: Job, arguments: Sequence[str], preload: Preload | None = None
    ) -> tuple[int | None, list[Event]]:
        """The exit status, or None if it had to be stopped, and what the plugin recorded."""
        events = Path(job.variables["BACKPATCH_EVENTS"])
        events.write_bytes(b"")
        job = replace(job, command=[*job.command, *arguments])
        status = self._run_job(job, preload or Preload(self.python.executable))
        return status, list(map(json.loads, events.read_bytes().split(b"\n")[:-1]))

    @contextmanager
    def _job_for(self, subject: ProbeSubject, log: Path | None = None) -> Iterator[Job]:
        project = subject.release.project
        with tempfile.TemporaryDirectory(dir=subject.scratch.parent) as name:
            folder = Path(name).absolute()
            job = self.pytest_job(
                folder, subject.build, project.series.package, log or folder / "log"
            )
            if not self.python.is_ours:  # probes hold builds against what is bundled
                bundled = {bundle_origin(project, b) for b in project.series.bundles if b.package}
                for path in bundled.difference(self.python.borrowed):
                    (folder / path.name).symlink_to(path)
            job.variables.update(
                BACKPATCH_BUILD=str(subject.build),
                BACKPATCH_STOCK=str(subject.stock),
                BACKPATCH_SCRATCH=str(subject.scratch),
                BACKPATCH_RELEASE=subject.release.version.public,
                BACKPATCH_TIER=self.tier.value,
            )
            if self.tier is Tier.GPU:  # a JIT calls the programs that its dependencies install
                programs = os.path.dirname(self.python.executable)
                job.variables["PATH"] = programs + os.pathsep + os.environ.get("PATH", os.defpath)
            yield job

    def _preload(self, subject: ProbeSubject) -> Preload:
        if self.tier is Tier.GPU:
            return Preload(self.python.executable)
        project = subject.release.project
        modules = project.series.probe_preload
        harness = project.matrix_folder.absolute() / "probes" if modules else None
        return Preload(self.python.executable, ("pytest", *modules), harness)

    def _run_job(self, job: Job, preload: Preload) -> int | None:
        job.log.parent.mkdir(parents=True, exist_ok=True)
        job.log.write_bytes(b"")
        deadline = time.monotonic() + self.time_limit
        return self.servers.run(
            preload, job, lambda: self.cancelled.is_set() or time.monotonic() >= deadline
        )


def with_log(run: Run, log: Path, started: float) -> Run:
    """The run with its time and its log, from which passwords are removed."""
    text = redact(log.read_bytes().decode(errors="replace"))
    log.write_text(text, encoding="utf-8")
    tail = "" if run.outcome is RunOutcome.GREEN else text[-_LOG_TAIL:]
    return replace(run, seconds=round(time.monotonic() - started, 2), log=str(log), log_tail=tail)
