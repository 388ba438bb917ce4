"""One release's runs: each of its probes on stock and on the patched build."""

from __future__ import annotations

from concurrent.futures import Executor, Future
from contextlib import suppress
from dataclasses import replace
from functools import partial

from .._util.once import once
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


class _CannotRun(Exception):
    """The environment lacks something, which says nothing of the fix."""


class ReleaseRuns:
    def __init__(
        self,
        builds: UnpackedBuilds,
        prober: Prober,
        keys: store.Keys,
        gpu: Machine | None,
        *,
        use_cache: bool,
    ) -> None:
        self.target = builds.target
        self._builds = builds
        self._keys = keys
        self._gpu = gpu
        self._use_cache = use_cache
        self._prober = replace(prober, tier=self.target.tier)
        self._probes = list(dict.fromkeys(filter(None, map(self.target.probe, self.target.fixes))))
        self._runs: dict[Probe, list[Future[Run]]] = {}  # fixes may share a probe
        self._kept_wheel: Future[None] | None = None
        self._gpu_python = once(self._make_gpu_environment)
        self._upstream_python = once(
            partial(environment_for, self.target.release, offline=builds.offline)
        )
        self._import_error = once(self._try_imports)

    def submit(self, pool: Executor) -> None:
        sides = (False, True) if self.target.patched_with else (False,)
        for probe in self._probes:
            self._runs[probe] = [pool.submit(self._run, probe, patched) for patched in sides]
        # A cached result builds nothing, so a wheel that is to be kept is asked for by itself.
        if self._builds.keep_wheels and self.target.patched_with:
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
        libraries: tuple[str, ...] = ()
        with suppress(_CannotRun, BackpatchError):  # its runs say why
            libraries = libraries_used(self._python_for(probe), self.target.release.project, probe)
        return replace(cell, machine=replace(self._gpu, libraries=libraries))

    def finish(self) -> None:
        if self._kept_wheel:
            self._kept_wheel.result()
        self._builds.clear()

    def _run(self, probe: Probe, patched: bool) -> Run:
        key = ""
        try:
            python = self._python_for(probe)
            self._require_packages(probe, python)
            key = self._keys.of(self.target, probe, patched=patched, python=python)
            run = store.recall(key) if self._use_cache else None
            # A report on a wheel that is kept names that wheel's hash.
            if run and not (run.partial and self._builds.keep_wheels):
                return run
            run = self._run_afresh(probe, python, patched, key)
        except _CannotRun as reason:
            run = Run(RunOutcome.SKIPPED, redact(str(reason)))
        except BackpatchError as error:
            outcome = RunOutcome.NO_BUILD if isinstance(error, Finding) else RunOutcome.ERROR
            run = Run(outcome, redact(str(error)))
        if key:
            store.remember(key, run)
        return run

    def _run_afresh(self, probe: Probe, python: Interpreter, patched: bool, key: str) -> Run:
        build = self._builds.patched() if patched else self._builds.stock()
        if build is None:
            return Run(RunOutcome.NOT_NEEDED, "the patches change nothing")
        self._require_stock_to_load(probe, python)
        log = store.log_path(key, "patched" if patched else "stock")
        prober = replace(self._prober, python=python)
        if probe.tests:
            run = run_upstream_probe(prober, probe, self.target.release, build.folder, log)
        else:
            run = prober.run(probe, self._builds.subject(build), log)
        return replace(run, file=build.file, sha256=build.sha256, partial=build.partial)

    def _python_for(self, probe: Probe) -> Interpreter:
        """Native code and upstream's tests get the release's own dependencies, unless --python."""
        if self._prober.python.is_chosen:
            return self._prober.python
        if self._gpu:
            return self._gpu_python()
        return self._upstream_python(probe.requires) if probe.tests else self._prober.python

    def _make_gpu_environment(self) -> Interpreter:
        release, stock = self.target.release, self._builds.stock().folder
        required = [text for probe in self._probes for text in probe.requires]
        try:
            return release_environment(stock, required, offline=self._builds.offline)
        except BackpatchError as error:
            raise _CannotRun(f"no environment for {release} (or give --python): {error}") from None

    def _require_packages(self, probe: Probe, python: Interpreter) -> None:
        if (self._gpu or not probe.tests) and (lacking := ", ".join(python.lacks(probe.requires))):
            advice = "backpatch's `matrix` extra has what the built-in probes need"
            where = f"into {python.executable}" if self._gpu else f"({advice})"
            raise _CannotRun(f"install {lacking} {where}")

    def _require_stock_to_load(self, probe: Probe, python: Interpreter) -> None:
        modules = probe.loads
        if modules is None and self.target.tier is Tier.GPU:
            modules = (self.target.release.project.series.package.replace("/", "."),)
        if modules and (error := self._import_error(python, modules)):
            release = self.target.release
            raise _CannotRun(f"stock {release} does not load in {python.executable}: {error}")

    def _try_imports(self, python: Interpreter, modules: tuple[str, ...]) -> str | None:
        stock = self._builds.subject(self._builds.stock())
        return replace(self._prober, python=python).import_error(modules, stock)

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
