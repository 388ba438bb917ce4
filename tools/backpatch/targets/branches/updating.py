"""`apply` on a clone: bring its branches up to date, without ever losing someone else's commit."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path

from ...errors import BackpatchError, Finding
from ...planning.plan import FixState, Plan, Step
from ...workspace import Project, Workspace
from .bases import Base, fetch_command, find_project, select_branch, select_tags
from .commits import FIX_TRAILER, is_sealed
from .repository import Repository
from .stack import add_stack, plan_base

_SHOWN_COMMITS = 5


class BranchResult(Enum):
    CREATED = "created"
    UPDATED = "updated"
    UNCHANGED = "unchanged"
    SKIPPED = "skipped"
    CONFLICT = "conflict"
    REFUSED = "refused"
    ERROR = "error"

    @property
    def exit_code(self) -> int:
        return {"conflict": 1, "refused": 1, "error": 2}.get(self.value, 0)


@dataclass(frozen=True)
class BranchOutcome:
    base: Base
    result: BranchResult
    detail: str = ""
    steps: tuple[Step, ...] = ()
    previous: str | None = None  # where the branch was
    commit: str | None = None  # where it is, or would be after a dry run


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


def update_branch(
    repository: Repository,
    project: Project,
    base: Base,
    fix_ids: Collection[str] | None = None,
    *,
    dry_run: bool = False,
) -> BranchOutcome:
    """Trouble with this base comes back as an outcome, so that the other bases go ahead."""
    old = repository.commit_of(f"refs/heads/{base.branch}")
    outcome = BranchOutcome(base, BranchResult.UNCHANGED, previous=old, commit=old)
    try:
        plan = plan_base(repository, project, base, fix_ids)
        outcome = replace(outcome, steps=plan.steps)
        plan.require_clean()
        new = add_stack(repository, base, plan)
        result, detail = _judge(repository, base, plan, old, new)
        if result not in (BranchResult.CREATED, BranchResult.UPDATED):
            return replace(outcome, result=result, detail=detail)
        if not dry_run:
            reason = f"backpatch: revision {project.series.revision} of the series on {base.name}"
            repository.move_branch(base.branch, old, new, reason)
        return replace(outcome, result=result, detail=detail, commit=new)
    except BackpatchError as error:
        result = BranchResult.CONFLICT if isinstance(error, Finding) else BranchResult.ERROR
        return replace(outcome, result=result, detail=str(error))
    finally:
        repository.forget()


def _judge(
    repository: Repository, base: Base, plan: Plan, old: str | None, new: str
) -> tuple[BranchResult, str]:
    if old == new:
        return BranchResult.UNCHANGED, ""
    if old is None and new == base.commit:
        return BranchResult.SKIPPED, ""
    ours, theirs = _history(repository, base, old) if old else ([], [])
    if theirs and (ours[:1] or [base.commit]) == [new] and _has(repository, theirs[0], new):
        count = "1 commit" if len(theirs) == 1 else f"{len(theirs)} commits"
        return BranchResult.UNCHANGED, f"It has {count} by others on top of the series."
    if theirs:
        return BranchResult.REFUSED, _foreign_commits(repository, base, theirs)
    if folder := repository.work_tree_of(base.branch):
        return BranchResult.REFUSED, (
            f"It needs updating, but {folder} has it checked out. Run `git switch --detach` "
            "there, then run this again."
        )
    if old is None:
        return BranchResult.CREATED, ""
    kept = {
        step.fix.id for step in plan.steps if step.state in (FixState.APPLIES, FixState.UPSTREAM)
    }
    dropped = [fix_id for fix_id in _fix_ids(repository, ours) if fix_id not in kept]
    return BranchResult.UPDATED, f"It no longer has {', '.join(dropped)}." if dropped else ""


def _history(repository: Repository, base: Base, tip: str) -> tuple[list[str], list[str]]:
    """The branch's commits by backpatch, and those that others added. Newest first.

    What lies under backpatch's commits is an earlier base, as when a team rebases its branch.
    Nobody put that on this branch, so it is in neither list.
    """
    commits = repository.commits_between(base.commit, tip)
    newest = next((commit for commit in commits if is_sealed(repository, commit)), None)
    if newest is None:
        return [], commits
    under = set(repository.commits_between(base.commit, newest))
    ours = [commit for commit in commits if commit in under and is_sealed(repository, commit)]
    return ours, [commit for commit in commits if commit not in under]


def _has(repository: Repository, tip: str, commit: str) -> bool:
    return not repository.commits_between(tip, commit)


def _fix_ids(repository: Repository, commits: list[str]) -> list[str]:
    texts = (repository.read(commit).decode(errors="replace") for commit in reversed(commits))
    return [found for text in texts for found in re.findall(f"(?m)^{FIX_TRAILER}: (.+)", text)]


def _foreign_commits(repository: Repository, base: Base, commits: list[str]) -> str:
    show = ("rev-list", "--no-walk=unsorted", "--format=  %h %s (%cn)")
    listed = repository.run(*show, *commits[:_SHOWN_COMMITS], "--").split("\n")[1::2]
    if len(commits) > _SHOWN_COMMITS:
        listed.append(f"  and {len(commits) - _SHOWN_COMMITS} more")
    return "\n".join(
        [
            "Updating it would discard commits that someone added or rewrote:",
            *listed,
            f"Keep them under another name with `git branch -m {base.branch} NAME`, run this "
            "again, then cherry-pick them.",
        ]
    )
