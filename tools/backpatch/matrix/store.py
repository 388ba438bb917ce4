"""Probe results, cached by everything that could change them."""

from __future__ import annotations

import platform
import subprocess
from dataclasses import asdict, replace
from pathlib import Path

from .._util import cache, digests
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
        self._folders: dict[Path, dict[str, str]] = {}
        self._tools: dict[str, str] = {}
        engine = self._folder(Path(__file__).parents[1])
        code = {name: engine[name] for name in engine if not name.startswith("builtin/")}
        self._machine = [code, python.version, python.packages, platform.machine(), gpu]

    def of(self, target: Target, probe: Probe, *, patched: bool) -> str:
        project = target.release.project
        series = project.series
        return digests.of_data(
            [self._machine, target.tier, series.probe_preload],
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

    def _folder(self, folder: Path) -> dict[str, str]:
        if folder not in self._folders:
            files = source_files(folder)
            self._folders[folder] = {name: digests.of_file(path) for name, path in files}
        return self._folders[folder]

    def _tool_version(self, tool: str) -> str:
        if tool not in self._tools:
            try:
                done = subprocess.run(
                    [tool, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=60
                )
                self._tools[tool] = (done.stdout + done.stderr).decode(errors="replace")
            except (OSError, subprocess.TimeoutExpired):
                self._tools[tool] = "absent"
        return self._tools[tool]


def _wheel_inputs(target: Target) -> list[object]:
    project, version = target.release.project, target.release.version
    series = project.series
    inputs: list[object] = [series.revision, series.layout, series.bundles]
    inputs += [series.compiled, series.precompiled]
    for fix in series.choose([fix.id for fix in target.patched_with]):
        variant = fix.variant(version, CopyKind.WHEEL)
        patch = variant and digests.of_file(project.patches_folder / variant.file)
        described = [fix.id, fix.title, fix.symptom, fix.links, fix.bundles]
        inputs.append([*described, fix.bug_status(version), patch])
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
