"""The commits that a series puts on one base: the bundle, then one for each fix."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from textwrap import fill

from ...diff import Message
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
    if fix_ids is None:
        return plan
    fix_ids = [*fix_ids, *(step.fix.id for step in plan.steps if step.found_in)]
    return make_plan(project, base.version, tree, CopyKind.TAG, fix_ids, renew_bundle=True)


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
