"""One release's runs: each of its probes on stock and on the patched build."""

from __future__ import annotations

import threading
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace

from .._util.redaction import redact
from ..errors import BackpatchError, Finding
from ..workspace import Fix
from ..workspace.series import Probe
from . import store
from .builds import UnpackedBuilds
from .gpu import libraries_used, release_environment
from .interpreter import Interpreter
from .probing import Prober
from .results import Cell, Machine, ProbeVerdict, Run, RunOutcome, Tier
from .targets import Target
from .upstream_tests import environment_for, run_upstream_probe
from .verdicts import judge


@dataclass(frozen=True)
class GpuSetup:
    machine: Machine
    own_environments: bool  # each release gets its dependencies, in place of the prober's Python
    offline: bool = False


class _CannotRun(Exception):
    """The environment lacks something, which says nothing of the fix."""


class ReleaseRuns:
    def __init__(
        self,
        builds: UnpackedBuilds,
        prober: Prober,
        keys: store.Keys,
        gpu: GpuSetup | None,
        *,
        use_cache: bool,
    ) -> None:
        self.target = builds.target
        self._builds = builds
        self._prober = replace(prober, tier=self.target.tier)
        self._keys = keys
        self._gpu = gpu
        self._use_cache = use_cache
        self._runs: dict[Probe, list[Future[Run]]] = {}  # fixes may share a probe
        self._keeps_wheel = False
        self._kept_wheel: Future[None] | None = None
        self._preparing = threading.Lock()
        self._environment_error: str | None = None  # "" once it is ready
        self._environments: dict[Probe, Interpreter] = {}
        self._import_errors: dict[tuple[str, ...], str | None] = {}

    def submit(self, pool: Executor, *, keep_wheel: bool) -> None:
        self._keeps_wheel = keep_wheel
        sides = (False, True) if self.target.patched_with else (False,)
        for probe in self._probes():
            self._runs[probe] = [pool.submit(self._run, probe, patched) for patched in sides]
        # A cached result builds nothing, so a wheel that is to be kept is asked for by itself.
        if keep_wheel and self.target.patched_with:
            self._kept_wheel = pool.submit(self._build_if_possible)

    def cell(self, fix: Fix) -> Cell:
        """Waits for its runs."""
        cell, probe = unprobed_cell(self.target, fix), self.target.probe(fix)
        if probe is None:
            return cell
        stock, *rest = [run.result() for run in self._runs[probe]]
        patched = rest[0] if rest else None
        verdict, reason = judge(fix, self.target.release.version, stock, patched)
        cell = replace(cell, verdict=verdict, reason=reason, stock=stock, patched=patched)
        if self._gpu is None:
            return cell
        used = libraries_used(self._prober.python, self.target.release.project, probe)
        libraries = used if self._environment_error == "" else ()
        return replace(cell, machine=replace(self._gpu.machine, libraries=libraries))

    def finish(self) -> None:
        if self._kept_wheel:
            self._kept_wheel.result()
        self._builds.clear()

    def _probes(self) -> list[Probe]:
        return list(dict.fromkeys(filter(None, map(self.target.probe, self.target.fixes))))

    def _run(self, probe: Probe, patched: bool) -> Run:
        key = ""
        try:
            keys = self._require_packages(probe)
            key = keys.of(self.target, probe, patched=patched)
            run = store.recall(key) if self._use_cache else None
            # A report on a wheel that is kept names that wheel's hash.
            if run and not (run.partial and self._keeps_wheel):
                return run
            run = self._run_afresh(probe, patched, key)
        except _CannotRun as reason:
            run = Run(RunOutcome.SKIPPED, redact(str(reason)))
        except BackpatchError as error:
            outcome = RunOutcome.NO_BUILD if isinstance(error, Finding) else RunOutcome.ERROR
            run = Run(outcome, redact(str(error)))
        if key:
            store.remember(key, run)
        return run

    def _run_afresh(self, probe: Probe, patched: bool, key: str) -> Run:
        build = self._builds.patched() if patched else self._builds.stock()
        if build is None:
            return Run(RunOutcome.NOT_NEEDED, "the patches change nothing")
        self._require_stock_to_load(probe)
        log = store.log_path(key, "patched" if patched else "stock")
        if probe.tests:
            run = run_upstream_probe(
                self._prober_for(probe), probe, self.target.release, build.folder, log
            )
        else:
            run = self._prober.run(probe, self._builds.subject(build), log)
        return replace(run, file=build.file, sha256=build.sha256, partial=build.partial)

    def _prober_for(self, probe: Probe) -> Prober:
        """Upstream's tests get an environment with the release's own dependencies."""
        if self._gpu or self._prober.python.is_chosen:
            return self._prober
        with self._preparing:
            if probe not in self._environments:
                release, offline = self.target.release, self._builds.offline
                self._environments[probe] = environment_for(
                    release, probe.requires, offline=offline
                )
        return replace(self._prober, python=self._environments[probe])

    def _require_packages(self, probe: Probe) -> store.Keys:
        """Returns what names the probe's runs, which depends on those packages."""
        if probe.tests and not self._gpu:
            return store.Keys(self._prober_for(probe).python)
        if self._gpu:
            with self._preparing:
                if self._environment_error is None:
                    self._environment_error = self._prepare_gpu_environment(self._gpu)
            if self._environment_error:
                raise _CannotRun(self._environment_error)
        if lacking := ", ".join(self._prober.python.lacks(probe.requires)):
            advice = "backpatch's `matrix` extra has what the built-in probes need"
            where = f"into {self._prober.python.executable}" if self._gpu else f"({advice})"
            raise _CannotRun(f"install {lacking} {where}")
        return self._keys

    def _prepare_gpu_environment(self, gpu: GpuSetup) -> str:
        """Returns why it cannot be had, or nothing."""
        if gpu.own_environments:
            stock = self._builds.stock().folder
            required = [text for probe in self._probes() for text in probe.requires]
            try:
                python = release_environment(stock, required, offline=gpu.offline)
            except BackpatchError as error:
                return f"no environment for {self.target.release} (or give --python): {error}"
            self._prober = replace(self._prober, python=python)
        self._keys = store.Keys(self._prober.python, gpu.machine)
        return ""

    def _require_stock_to_load(self, probe: Probe) -> None:
        modules = probe.loads
        if modules is None and self.target.tier is Tier.GPU:
            modules = (self.target.release.project.series.package.replace("/", "."),)
        if not modules:
            return
        with self._preparing:
            if modules not in self._import_errors:
                stock = self._builds.subject(self._builds.stock())
                self._import_errors[modules] = self._prober.import_error(modules, stock)
        if error := self._import_errors[modules]:
            python = self._prober.python.executable
            raise _CannotRun(f"stock {self.target.release} does not load in {python}: {error}")

    def _build_if_possible(self) -> None:
        try:
            self._builds.patched()
        except Finding:
            if not self._runs:  # or its cells say why
                raise


def unprobed_cell(target: Target, fix: Fix) -> Cell:
    project, version = target.release.project, target.release.version
    reason = "no probe covers this release"
    if fix.gpu_probe and version in fix.gpu_probe.releases:
        reason = "only a probe for `--gpu` covers this release"
    cell = Cell(project.name, target.label, fix.id, ProbeVerdict.NO_PROBE, reason, tier=target.tier)
    if variant := fix.variant(version):
        text = (project.patches_folder / variant.file).read_bytes().decode(errors="replace")
        cell = replace(cell, patch_file=variant.file, patch=text)
    return cell
