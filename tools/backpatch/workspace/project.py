"""One project of a workspace: its series, its lock, and the checks that span both."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from packaging.version import Version

from ..errors import BackpatchError
from ..tree import CopyKind
from .lock import Lock, read_lock
from .series import BugStatus, Fix, Series
from .series_file import read_series


@dataclass(frozen=True, eq=False)
class Project:
    patches_folder: Path
    matrix_folder: Path
    series: Series
    lock: Lock

    @property
    def name(self) -> str:
        return self.series.project

    @property
    def series_file(self) -> Path:
        return self.patches_folder / "series.toml"

    @property
    def lock_file(self) -> Path:
        return self.matrix_folder / "lock.toml"

    def covers(self, version: Version) -> bool:
        """Whether the release is locked, or is a final release inside a patch's range."""
        if version in self.lock or Version(version.public) in self.lock:
            return True
        return not version.is_prerelease and any(fix.variant(version) for fix in self.series.fixes)

    def not_covered(self, wanted: str) -> BackpatchError:
        covered = ", ".join(map(str, self.lock)) or "no release yet"
        return BackpatchError(
            f"The {self.name} series does not cover {wanted}. It covers {covered}.\n"
            "To add a release to your own workspace, run `backpatch lock`, then `backpatch port`."
        )


def load_project(root: Path, folder_name: str, problems: list[str]) -> Project | None:
    patches, matrix = root / "patches" / folder_name, root / "release_matrix" / folder_name
    series = read_series(patches / "series.toml", problems)
    lock = read_lock(matrix / "lock.toml", folder_name, problems)
    if series is None:
        return None
    project = Project(patches, matrix, series, lock)
    if series.project and series.project != folder_name:
        problems.append(f"{project.series_file}: its folder must be named '{series.project}'")
    problems.extend(fix_problems(project, Path.is_file))
    return project


def fix_problems(project: Project, exists: Callable[[Path], bool]) -> Iterator[str]:
    for position, fix in enumerate(project.series.fixes):
        for problem in (*_reference_problems(project, position, exists), *_overlaps(project, fix)):
            yield f"{project.series_file}: fix {fix.id}: {problem}"


def _reference_problems(
    project: Project, position: int, exists: Callable[[Path], bool]
) -> Iterator[str]:
    fixes = project.series.fixes
    fix, earlier = fixes[position], {fix.id: fix for fix in fixes[:position]}
    if fix.id in earlier:
        yield "another fix has the same id"
    for variant in fix.variants:
        if variant.file and not exists(project.patches_folder / variant.file):
            yield f"patch file {project.patches_folder / variant.file} does not exist"
    for probe in fix.probes:
        if probe.file and not exists(project.matrix_folder / probe.file):
            yield f"probe file {project.matrix_folder / probe.file} does not exist"
    for name in sorted(set(fix.bundles) - {bundle.name for bundle in project.series.bundles}):
        yield f"uses the bundle '{name}', and there is no [bundle.{name}]"
    for needed in fix.needs:
        if needed in earlier:
            if unmet := releases_lacking(project, fix, earlier[needed]):
                step = f"run `backpatch port {needed}` before you add this need"
                yield f"needs '{needed}', which has no patch for {', '.join(unmet)}: {step}"
        elif any(other.id == needed for other in fixes):
            yield f"needs '{needed}', which must come before it in the series"
        else:
            yield f"needs '{needed}', and there is no such fix"


def releases_lacking(project: Project, fix: Fix, needed: Fix) -> list[str]:
    """A need holds on every release, so `needed` must have a patch wherever `fix` has."""
    return [
        str(version)
        for version in project.lock
        if any(
            fix.variant(version, form)
            and needed.bug_status(version, form) is BugStatus.AFFECTED
            and not needed.variant(version, form)
            for form in CopyKind
        )
    ]


def _overlaps(project: Project, fix: Fix) -> Iterator[str]:
    for first, second in combinations(fix.variants, 2):
        if first.only and second.only and first.only != second.only:
            continue
        shared = first.releases.shared_with(second.releases, project.lock)
        if shared is not None:
            yield (
                f"the ranges of {first.file} ({first.releases}) and {second.file} "
                f"({second.releases}) overlap: both hold {shared}"
            )
