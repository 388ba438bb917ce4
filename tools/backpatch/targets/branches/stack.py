"""The commits that a series puts on one base: the bundle, then one for each fix."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from textwrap import fill

from ...diff import Message, format_patch, is_applied, parse_patch, strip_paths
from ...errors import Finding
from ...planning.plan import Plan, Step, make_plan
from ...tree import CopyKind, net_changes
from ...workspace import Project
from .bases import Base
from .commit_tree import CommitTree
from .commits import FIX_TRAILER, add_commit, with_trailers
from .repository import Repository


def plan_base(
    repository: Repository, project: Project, base: Base, fix_ids: Collection[str] | None
) -> Plan:
    tree = CommitTree(repository, base.commit)
    if base.is_release:
        return make_plan(project, base.version, tree, CopyKind.TAG, fix_ids)
    # A team may have merged some fixes already. Those still need an up-to-date bundle.
    plan = make_plan(project, base.version, tree, CopyKind.TAG, renew_bundle=True)
    if fix_ids is not None:
        fix_ids = [*fix_ids, *(step.fix.id for step in plan.steps if step.found_in)]
        plan = make_plan(project, base.version, tree, CopyKind.TAG, fix_ids, renew_bundle=True)
    for step in plan.applied:
        _refuse_old_form(repository, base, tree, step.fix.id)
    return plan


def _refuse_old_form(repository: Repository, base: Base, tree: CommitTree, fix_id: str) -> None:
    """A revised fix must not go on top of the one that the team has merged."""
    search = ("--no-merges", "--basic-regexp", f"--grep=^{FIX_TRAILER}: {fix_id}$")
    for commit in repository.run("rev-list", *search, base.commit, "--").split():
        if (parent := repository.commit_of(f"{commit}^")) is None:
            continue
        after = CommitTree(repository, commit)
        changes = {path: after.read(path) for path in repository.differing(parent, commit)}
        text = format_patch(Message(), CommitTree(repository, parent), changes)
        if changes and is_applied(strip_paths(parse_patch(text, commit)), tree):
            raise Finding(
                f"{base.name} has an earlier form of {fix_id}. Take that off with "
                f"`git revert {commit[:12]}` there, then run this again."
            )


def add_stack(repository: Repository, base: Base, plan: Plan) -> str:
    """The last commit's id, or the base's if there is nothing to add. Nothing is saved."""
    tip = base.commit
    if bundle := net_changes(CommitTree(repository, tip), plan.bundle):
        tip = add_commit(repository, tip, bundle, _bundle_message(plan))
    for step in plan.applied:
        tip = add_commit(repository, tip, step.changes, _fix_message(step))
    return tip


def _bundle_message(plan: Plan) -> Message:
    return Message(
        "Bundle the code that the backported fixes call",
        "Each fix is a short hook into this code, so that it is written once for\n"
        "every release. Keeping a copy here lets the branch build on its own.\n\n"
        f"From revision {plan.project.series.revision} of the {plan.project.name} series.",
    )


def _fix_message(step: Step) -> Message:
    fix, message = step.fix, step.message
    body = message.body.strip() or fill(fix.symptom, 72)
    links = [f"Link: {link}" for link in fix.links if link not in body.split()]
    return replace(
        message,
        subject=message.subject or fix.title,
        body=with_trailers(body, [*links, f"{FIX_TRAILER}: {fix.id}"]),
    )
