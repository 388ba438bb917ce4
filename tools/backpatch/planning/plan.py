"""Series + release -> which patch applies and which bytes change. Nothing is written here."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cache, partial

from packaging.version import Version

from ..errors import Finding
from ..tree import Changes, CopyKind, Tree, net_changes
from ..workspace import Fix, Project
from ..workspace.bundles import bundle_files
from .planner import Planner, Step
from .platform_files import presumed_in_other_wheel
from .shipped_files import ShippedFiles, stored_patch
from .states import FixState

__all__ = ["FixState", "Plan", "Step", "make_plan"]


@dataclass(frozen=True)
class Plan:
    project: Project = field(repr=False)
    version: Version
    steps: tuple[Step, ...]
    bundle: Changes = field(repr=False)
    changes: Changes = field(repr=False)  # the net effect of the bundle and all steps

    @property
    def applied(self) -> tuple[Step, ...]:
        return tuple(step for step in self.steps if step.state is FixState.APPLIES)

    @property
    def omitted(self) -> list[Fix]:
        """The fixes that the release needs, and that were not chosen."""
        planned = {step.fix.id for step in self.steps}
        fixes = self.project.series.fixes
        return [fix for fix in fixes if fix.id not in planned and fix.wants_patch(self.version)]

    def require_clean(self) -> None:
        """Raise unless every chosen fix that the release needs goes in."""
        stuck = [step for step in self.steps if step.state.is_finding]
        if stuck:
            lines = [f"{self.project.name} {self.version} cannot be patched."]
            lines += [f"{step.fix.id}: {step.state.value}: {step.detail}" for step in stuck]
            raise Finding("\n".join(lines))


def make_plan(
    project: Project,
    version: Version,
    stock: Tree,
    form: CopyKind,
    fix_ids: Collection[str] | None = None,
    compiled_in: Collection[str] = (),
    *,
    in_other_wheel: Callable[[str], bool] | None = None,
    renew_bundle: bool = False,
) -> Plan:
    """Plan the chosen fixes (None: all) and those they need on `stock`, a copy of the release.

    `compiled_in` are fixes that it is known to have, although its files cannot show them.
    `in_other_wheel` looks for a missing file in other platforms' wheels.
    With `renew_bundle`, fixes that are already there get their bundled files too.
    """
    series, read = project.series, cache(partial(stored_patch, project))
    in_other_wheel = in_other_wheel or partial(presumed_in_other_wheel, project, version, stock)
    files = ShippedFiles(series, form, stock, in_other_wheel)
    planner, steps = Planner(project, version, stock, form, files, read), []
    for fix in series.choose(fix_ids):
        step = planner.judge(fix)
        if fix.id in compiled_in and (step.variant or step.state.is_finding):
            step = Step(fix, FixState.UPSTREAM, "it is compiled in", step.variant)
        if step.found_in and not renew_bundle:
            step = _with_bundle_checked(step, project, version, stock, form)
        planner.add(step)
        steps.append(step)
    users = [s.fix for s in steps if s.state is FixState.APPLIES or (renew_bundle and s.found_in)]
    bundle = {
        series.path_in(form, path): file
        for path, file in bundle_files(project, version, users).items()
    }
    changes = net_changes(stock, {**bundle, **planner.changes})
    return Plan(project, version, tuple(steps), bundle, changes)


def _with_bundle_checked(
    step: Step, project: Project, version: Version, stock: Tree, form: CopyKind
) -> Step:
    """A patch that is in without the files that it calls is not a working fix."""
    for path in bundle_files(project, version, [step.fix]):
        if stock.read(project.series.path_in(form, path)) is None:
            detail = (
                f"its patch is already applied, but {path}, which comes with it, is missing. "
                "Start again from the stock files."
            )
            return replace(step, state=FixState.CONFLICT, detail=detail)
    return step
