"""From what a user types (`vllm>=0.26`, a wheel's path) to releases of a workspace."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from ..distributions.naming import SUFFIXES, parse_filename
from ..errors import BackpatchError
from ..workspace import LockedFile, Project, Workspace


@dataclass(frozen=True)
class Release:
    project: Project
    version: Version
    file: Path | None = None  # a local wheel or sdist, in place of the locked files

    def __str__(self) -> str:
        return f"{self.project.name} {self.version}"

    @property
    def locked_files(self) -> tuple[LockedFile, ...]:
        return self.project.lock.get(self.version, ())

    @property
    def is_covered(self) -> bool:
        return self.project.covers(self.version) if self.file else bool(self.locked_files)

    def fix_ids(self, chosen: Collection[str]) -> list[str] | None:
        return self.project.series.own_fix_ids(chosen)


def parse_specifier(text: str) -> Requirement:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        requirement = None
    if requirement is None or requirement.url or requirement.marker or re.match(r"[\d.]+\b", text):
        raise BackpatchError(
            f"'{text}' does not name a release. Write PROJECT==1.2.3, 'PROJECT>=1.2' or PROJECT, "
            "or give the path of a wheel or an sdist."
        )
    return requirement


def bare_specifier(text: str) -> SpecifierSet | None:
    """What `1.2` or `>=1.2` stands for, where no project is named."""
    if re.match(r"v?\d+([.+]|!\d|$)|[<>=!~]", text):
        with suppress(InvalidSpecifier):
            return SpecifierSet(text if text[0] in "<>=!~" else f"=={text}")
    return None


def select_releases(
    workspace: Workspace,
    names: Sequence[str],
    fix_ids: Collection[str] = (),
    *,
    allow_unknown: bool = False,
) -> list[Release]:
    """The named releases, or every locked one, of the projects that have any of `fix_ids`."""
    if names:
        found = (release for name in names for release in _named(workspace, name))
    else:
        found = (Release(p, version) for p in workspace.projects.values() for version in p.lock)
    releases = list(dict.fromkeys(found))
    if not releases:
        raise BackpatchError("No release is locked yet. Add some with `backpatch lock RELEASE`.")
    for release in releases:
        if not (release.is_covered or allow_unknown):
            if release.version.local and not release.file:
                raise BackpatchError(
                    f"{release} is not locked. Download that build, and give its path."
                )
            raise release.project.not_covered(str(release.version))
    check_fix_ids({release.project for release in releases}, fix_ids)
    return [release for release in releases if release.fix_ids(fix_ids) != []]


def select_one(workspace: Workspace, name: str, fix_ids: Collection[str] = ()) -> Release:
    release, *more = select_releases(workspace, [name], fix_ids)
    if more:
        example = f"{release.project.name}=={more[-1].version}"
        raise BackpatchError(f"'{name}' is several releases. Name one: {example}.")
    return release


def check_fix_ids(projects: Iterable[Project], fix_ids: Collection[str]) -> None:
    known = sorted(fix.id for project in projects for fix in project.series.fixes)
    for fix_id in fix_ids:
        if fix_id not in known:
            listed = ", ".join(known) or "none"
            raise BackpatchError(f"There is no fix '{fix_id}' here. The fixes are: {listed}.")


def _named(workspace: Workspace, name: str) -> list[Release]:
    if name.endswith(SUFFIXES) or "/" in name:
        path = Path(name)
        if not path.is_file():
            what = "a folder; `backpatch apply` takes those" if path.is_dir() else "missing"
            raise BackpatchError(f"{name} is {what}.")
        project_name, version = parse_filename(path.name)
        return [Release(workspace.project(project_name), version, path)]
    if len(workspace.projects) == 1 and (bare := bare_specifier(name)):
        name = f"{next(iter(workspace.projects))}{bare}"
    requirement = parse_specifier(name)
    project = workspace.project(requirement.name)
    versions = list(requirement.specifier.filter(project.lock, prereleases=True))
    if not versions:
        try:
            (pin,) = (spec.version for spec in requirement.specifier if spec.operator == "==")
            versions = [Version(pin)]
        except (ValueError, InvalidVersion):
            raise project.not_covered(name) from None
    return [Release(project, version) for version in versions]
