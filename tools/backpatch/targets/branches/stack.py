"""The commits that a series puts on one base: the bundle, then one for each fix."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from textwrap import fill

from ...diff import Message
from ...planning.applied_patches import find_applied
from ...planning.plan import FixState, Plan, Step, make_plan
from ...tree import CopyKind, Tree, net_changes
from ...workspace import Project
from ...workspace.bundles import bundle_files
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
    return _plan_team_branch(project, base, tree, fix_ids)


def add_stack(repository: Repository, base: Base, plan: Plan) -> str:
    """The last commit's id, or the base's if there is nothing to add. Nothing is saved."""
    tip = base.commit
    if bundle := net_changes(CommitTree(repository, tip), plan.bundle):
        tip = add_commit(repository, tip, bundle, _bundle_message(plan))
    for step in plan.applied:
        tip = add_commit(repository, tip, step.changes, _fix_message(step))
    return tip


def _plan_team_branch(
    project: Project, base: Base, tree: Tree, fix_ids: Collection[str] | None
) -> Plan:
    """A team may have merged some fixes already. Those still need an up-to-date bundle."""
    series = project.series
    merged = find_applied(project, base.version, tree, CopyKind.TAG).found
    wanted = [fix.id for fix in series.choose(fix_ids) if fix.id not in merged]
    rest = replace(series, fixes=tuple(fix for fix in series.fixes if fix.id not in merged))
    plan = make_plan(replace(project, series=rest), base.version, tree, CopyKind.TAG, wanted)
    planned = {step.fix.id: step for step in plan.steps}
    steps = tuple(
        planned.get(fix.id) or Step(fix, FixState.UPSTREAM, f"{base.name} has it already")
        for fix in series.fixes
        if fix.id in planned or fix.id in merged
    )
    carried = [s.fix for s in steps if s.state is FixState.APPLIES or s.fix.id in merged]
    bundle = bundle_files(project, base.version, carried)
    changes = {path: file for step in steps for path, file in step.changes.items()}
    return replace(plan, steps=steps, bundle=bundle, changes=net_changes(tree, bundle | changes))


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
