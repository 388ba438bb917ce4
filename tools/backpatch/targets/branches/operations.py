"""`apply` on a git clone."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...workspace import Workspace
from .bases import fetch_command, find_project, select_branch, select_tags
from .repository import Repository
from .updating import BranchOutcome, update_branch


@dataclass(frozen=True)
class CloneReport:
    project: str
    branches: tuple[BranchOutcome, ...]
    absent_tags: tuple[str, ...]  # which the series covers, and the clone lacks
    fetch_command: str  # which gets those


def apply_series_to_clone(
    workspace: Workspace,
    clone: Path,
    *,
    project: str | None = None,
    releases: Sequence[str] = (),
    onto: str | None = None,
    fix_ids: Collection[str] = (),
    skipped: Collection[str] = (),
    dry_run: bool = False,
) -> CloneReport:
    """Make or update a branch for each release's tag, or for the branch `onto`."""
    if project and "==" in project:
        project, releases = project.partition("==")[0], [*releases, project]
    with Repository(clone) as repository:
        found = workspace.project(project) if project else find_project(repository, workspace, onto)
        found.series.choose([*fix_ids, *skipped])  # a mistyped id is one error, not one a tag
        if onto is None:
            selection = select_tags(repository, found, releases)
        else:
            selection = select_branch(repository, found, onto, releases)
        branches = []
        for base in selection.bases:
            chosen = found.series.select(base.version, fix_ids, skipped)
            branches.append(update_branch(repository, found, base, chosen, dry_run=dry_run))
        fetch = fetch_command(repository, found, selection.absent) if selection.absent else ""
    return CloneReport(found.name, tuple(branches), selection.absent, fetch)
