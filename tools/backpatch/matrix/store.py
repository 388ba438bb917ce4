"""Probe results, cached by everything that could change them."""

from __future__ import annotations

import platform
import subprocess
from dataclasses import asdict, replace
from pathlib import Path

from .._util import cache, digests
from .._util.once import once
from ..tree import CopyKind
from ..workspace import Project
from ..workspace.bundles import bundle_origin, source_files
from ..workspace.series import Probe
from .interpreter import Interpreter
from .results import Machine, Run, RunOutcome
from .targets import Target


class Keys:
    """Names a run by its inputs, without downloading or building anything."""

    def __init__(self, python: Interpreter, gpu: Machine | None = None) -> None:
        self._python, self._gpu = python, gpu
        self._folder, self._tool_version = once(_folder_digests), once(_tool_version)

    def of(
        self, target: Target, probe: Probe, *, patched: bool, python: Interpreter | None = None
    ) -> str:
        """`python` is for a probe that runs with another than the matrix's."""
        project, python = target.release.project, python or self._python
        series = project.series
        return digests.of_data(
            [_engine_digest(), platform.machine(), self._gpu],
            [python.version, python.packages, target.tier, series.probe_preload],
            [self._tool_version(tool) for tool in probe.tools],
            [target.source.sha256, series.package, series.probe_omit, series.build_requires],
            [probe.file, probe.fails_with, probe.crashes_with, probe.tests],
            self._probe_files(project, probe),
            # Probes hold builds against the shared copy of what is bundled.
            [self._folder(bundle_origin(project, bundle)) for bundle in series.bundles],
            patched and (target.wheel.sha256 if target.wheel else _wheel_inputs(target)),
        )

    def _probe_files(self, project: Project, probe: Probe) -> dict[str, str]:
        """All of the project's matrix folder but its lock and the other fixes' probes."""
        text = (project.matrix_folder / probe.file).read_text(encoding="utf-8", errors="replace")
        others = {each.file for fix in project.series.fixes for each in fix.probes} - {probe.file}
        unused = {"lock.toml", *(file for file in others if Path(file).stem not in text)}
        files = self._folder(project.matrix_folder)
        return {name: files[name] for name in files if name not in unused}


@once
def _engine_digest() -> str:
    files = _folder_digests(Path(__file__).parents[1])
    return digests.of_data({name: files[name] for name in files if not name.startswith("builtin/")})


def _folder_digests(folder: Path) -> dict[str, str]:
    return {name: digests.of_file(path) for name, path in source_files(folder)}


def _tool_version(tool: str) -> str:
    try:
        done = subprocess.run(
            [tool, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=60
        )
    except (OSError, subprocess.TimeoutExpired):
        return "absent"
    return (done.stdout + done.stderr).decode(errors="replace")


def _wheel_inputs(target: Target) -> list[object]:
    project, version = target.release.project, target.release.version
    series = project.series
    inputs: list[object] = [series.revision, series.layout, series.bundles]
    inputs += [series.compiled, series.precompiled]
    for fix in series.choose([fix.id for fix in target.patched_with]):
        variant = fix.variant(version, CopyKind.WHEEL)
        patch = variant and digests.of_file(project.patches_folder / variant.file)
        described = [fix.id, fix.title, fix.symptom, fix.links, fix.advisories, fix.origins]
        inputs.append([*described, fix.bundles, fix.bug_status(version), patch])
    return inputs


def log_path(key: str, name: str) -> Path:
    return cache.cache_dir("results") / key[:24] / f"{name}.log"


def recall(key: str) -> Run | None:
    data = cache.read_json(_result_path(key))
    return replace(Run.from_json(data), cached=True) if data else None


def remember(key: str, run: Run) -> None:
    """Errors and skips are not kept: they may come from the machine and not from the inputs."""
    if run.outcome in (RunOutcome.GREEN, RunOutcome.RED, RunOutcome.NOT_NEEDED):
        cache.write_json(_result_path(key), asdict(run))
    else:
        _result_path(key).unlink(missing_ok=True)


def _result_path(key: str) -> Path:
    return cache.cache_dir("results") / key[:24] / "run.json"
