"""Running one probe on one unpacked build, in a process of its own."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from .._util.redaction import redact
from ..releases.selection import Release
from ..workspace.bundles import bundle_origin
from ..workspace.series import Probe
from .events import interpret, shorten
from .interpreter import Interpreter
from .processes import ForkServers, Job, Preload, inherited_variables
from .results import Run, RunOutcome, Tier

DEFAULT_TIME_LIMIT = 600
_PLUGIN = "backpatch_probe_plugin"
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
        started = time.monotonic()
        with self.working_folder(subject) as folder:
            job = Job(
                self._pytest_command(probe, subject, folder, options),
                folder,
                self.variables(subject, folder),
                log.absolute(),
                # CUDA does not survive a fork, so a GPU's probes start afresh.
                (self.bytecode or folder) if self.tier is Tier.CPU else None,
            )
            status = self._run_job(job, self._preload(subject))
            lines = (folder / "events").read_text(encoding="utf-8").split("\n")[:-1]
        if status is None:
            run = Run(RunOutcome.ERROR, f"stopped at the time limit of {self.time_limit:g} s")
        else:
            events = list(map(json.loads, lines))
            run = interpret(events, status, log.read_bytes(), probe, subject.build)
        return with_log(run, log, started)

    def import_error(self, modules: Sequence[str], subject: ProbeSubject) -> str | None:
        """Why the build's modules cannot be imported, if they cannot."""
        with self.working_folder(subject) as folder:
            command = [self.python.executable, "-c", _IMPORT_EACH, *modules]
            log = folder / "log"
            status = self.run_command(command, folder, self.variables(subject, folder), log)
            last_lines = log.read_text(encoding="utf-8", errors="replace").strip().splitlines()[-1:]
        return None if status == 0 else shorten("".join(last_lines) or "the import did not end")

    def run_command(
        self, command: Sequence[str], folder: Path, variables: Mapping[str, str], log: Path
    ) -> int | None:
        """Its exit status, or None if it had to be stopped. Nothing that it starts outlives it."""
        job = Job(command, folder, dict(variables), log.absolute())
        return self._run_job(job, Preload(self.python.executable))

    @contextmanager
    def working_folder(self, subject: ProbeSubject) -> Iterator[Path]:
        """With the plugin, and with what the probes' Python borrows from ours."""
        project = subject.release.project
        with tempfile.TemporaryDirectory(dir=subject.scratch.parent) as name:
            folder = Path(name).absolute()
            shutil.copy(Path(__file__).with_name("plugin.py"), folder / f"{_PLUGIN}.py")
            (folder / "pytest.ini").write_text("[pytest]\n")
            (folder / "events").touch()
            lent = set(self.python.borrowed)
            if not self.python.is_ours:  # probes hold builds against what is bundled
                lent |= {bundle_origin(project, b) for b in project.series.bundles if b.package}
            for path in lent:
                (folder / path.name).symlink_to(path)
            yield folder

    def variables(self, subject: ProbeSubject, folder: Path) -> dict[str, str]:
        paths = [str(subject.build), str(folder), *filter(None, [os.environ.get("PYTHONPATH")])]
        variables = {
            **inherited_variables(),
            "PYTHONPATH": os.pathsep.join(paths),
            "BACKPATCH_BUILD": str(subject.build),
            "BACKPATCH_STOCK": str(subject.stock),
            "BACKPATCH_SCRATCH": str(subject.scratch),
            "BACKPATCH_RELEASE": subject.release.version.public,
            "BACKPATCH_TIER": self.tier.value,
            "BACKPATCH_PACKAGE": subject.release.project.series.package.replace("/", "."),
            "BACKPATCH_EVENTS": str(folder / "events"),
        }
        if self.tier is Tier.GPU:  # a JIT calls the programs that its dependencies install
            programs = os.path.dirname(self.python.executable)
            variables["PATH"] = os.pathsep.join([programs, os.environ.get("PATH", os.defpath)])
        return variables

    def _pytest_command(
        self, probe: Probe, subject: ProbeSubject, folder: Path, options: Sequence[str]
    ) -> list[str]:
        matrix = subject.release.project.matrix_folder.absolute()
        command = [self.python.executable, "-m", "pytest", "-c", str(folder / "pytest.ini")]
        command += [f"--rootdir={matrix}", f"--confcutdir={matrix}", f"--basetemp={folder}/tmp"]
        command += ["-p", _PLUGIN, "-p", "no:cacheprovider", "--tb=short", "--color=no"]
        if probe.crashes_with:  # what pytest has captured dies with it
            command.append("--capture=no")
        return [*command, *options, str(matrix / probe.file)]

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
