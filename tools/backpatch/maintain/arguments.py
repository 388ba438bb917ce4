"""From what a user types to a project, its fixes and its releases."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from ..distributions.naming import SUFFIXES
from ..errors import BackpatchError
from ..releases.selection import bare_specifier, parse_specifier
from ..workspace import Project, Workspace


@dataclass(frozen=True)
class SeriesSelection:
    project: Project
    fix_ids: list[str]
    specifiers: list[SpecifierSet]


def select(
    workspace: Workspace, words: Sequence[str], *, with_fixes: bool = False
) -> SeriesSelection:
    """Each word is a release or a fix. A release's project may go unsaid where it is plain."""
    projects = list(workspace.projects.values())
    fix_ids, specifiers = [], []
    for word in words:
        owners = [p for p in workspace.projects.values() if word in (f.id for f in p.series.fixes)]
        if with_fixes and owners:
            fix_ids.append(word)
        else:
            named, specifier = _release(workspace, word, with_fixes)
            owners = [named] if named else projects
            specifiers.append(specifier)
        projects = [project for project in projects if project in owners]
        if not projects:
            raise BackpatchError(f"'{word}' is of another project. Take one project at a time.")
    if len(projects) > 1:
        names = [project.name for project in projects]
        raise BackpatchError(
            f"This workspace has several projects: {', '.join(names)}. Name one, as in "
            f"{names[-1]} or {names[-1]}=={max(projects[-1].lock, default='1.2.3')}."
        )
    return SeriesSelection(projects[0], fix_ids, specifiers)


def _release(workspace: Workspace, word: str, or_fix: bool) -> tuple[Project | None, SpecifierSet]:
    if word.endswith(SUFFIXES):
        raise BackpatchError(
            f"A series is kept for the releases on the index, so name {word} as PROJECT==VERSION. "
            "To lock a file of your own, put its folder in pip's find-links setting."
        )
    if bare := bare_specifier(word):
        return None, bare
    if (
        or_fix
        and re.fullmatch(r"[\w.-]+", word)
        and canonicalize_name(word) not in workspace.projects
    ):
        known = [fix.id for p in workspace.projects.values() for fix in p.series.fixes]
        raise BackpatchError(
            f"'{word}' is neither a fix nor a release. The fixes are: {', '.join(known) or 'none'}."
        )
    requirement = parse_specifier(word)
    return workspace.project(requirement.name), requirement.specifier
