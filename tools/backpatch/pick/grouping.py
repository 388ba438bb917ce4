"""Which commits make which fix."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from packaging.version import Version

from ..maintain import naming
from ..workspace import Fix, Series
from .carrying import Carrier
from .commits import UpstreamCommit


@dataclass(frozen=True)
class PlannedFix:
    """The commits that make one fix."""

    id: str
    commits: tuple[UpstreamCommit, ...]
    advisories: tuple[str, ...] = ()
    is_prerequisite: bool = False


def lacks_patch(fix: Fix, version: Version) -> bool:
    return fix.wants_patch(version) and not fix.variant(version)


def plan_fixes(
    commits: Sequence[UpstreamCommit],
    picked: Collection[UpstreamCommit],
    series: Series,
    version: Version,
    carrier: Carrier,
    fix_id: str | None,
    advisories: tuple[str, ...],
) -> list[PlannedFix]:
    """`commits` are in order, and those that are not `picked` are prerequisites.

    Each commit with code is a fix, unless `fix_id` names one for all. A commit that has only tests
    joins the fix before it. One that the series has already keeps its fix.
    """
    owners = {origin.commit: fix.id for fix in series.fixes for origin in fix.origins}
    groups: list[list[UpstreamCommit]] = []
    open_group: list[UpstreamCommit] | None = None  # the last one with a picked commit

    def joins(commit: UpstreamCommit, group: list[UpstreamCommit]) -> bool:
        if fix_id or (commit.id in owners and owners[commit.id] == owners.get(group[0].id)):
            return True
        return commit in picked and not (carrier.with_code(group) and carrier.with_code([commit]))

    for commit in commits:
        if open_group and joins(commit, open_group):
            open_group.append(commit)
        else:
            groups.append([commit])
            open_group = groups[-1] if commit in picked else open_group
    is_single = sum(any(commit in picked for commit in group) for group in groups) == 1
    taken, fixes = {fix.id for fix in series.fixes}, []
    for group in groups:
        is_picked = any(commit in picked for commit in group)
        main = carrier.with_code(group)[0]
        name = naming.fix_id_for("", main.message.subject)
        if is_picked and is_single and advisories:
            name = advisories[0].lower()
            # Upstream commits one fix once for each of its branches.
            twins = (fix for fix in series.fixes if set(advisories) & set(fix.advisories))
            fix_id = fix_id or next((f.id for f in twins if lacks_patch(f, version)), None)
        name = owners.get(main.id) or (is_picked and fix_id) or naming.unused(name, taken)
        taken.add(name)
        fixes.append(PlannedFix(name, tuple(group), advisories if is_picked else (), not is_picked))
    return fixes
