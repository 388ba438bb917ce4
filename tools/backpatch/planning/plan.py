"""Series + release -> which patch applies and which bytes change. Nothing is written here."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from enum import Enum

from packaging.version import Version

from ..diff import Message, Patch, apply_patch, is_applied
from ..errors import Finding
from ..tree import Changes, CopyKind, File, Overlay, Tree, net_changes
from ..workspace import BugStatus, Fix, PatchFile, Project
from ..workspace.bundles import bundle_files
from .applied_patches import find_applied
from .shipped_files import NotShippedAsSource, ShippedFiles, stored_patch

_ALREADY_THERE = "the patch's result is already there"


class FixState(Enum):
    APPLIES = "applies"
    CONFLICT = "conflict"
    BLOCKED = "blocked"
    NO_PATCH = "no patch"
    PARTIAL = "partial"
    UPSTREAM = "upstream"
    UNAFFECTED = "unaffected"
    UNKNOWN = "unknown"

    @property
    def is_finding(self) -> bool:
        return self in (FixState.CONFLICT, FixState.BLOCKED, FixState.NO_PATCH)


@dataclass(frozen=True)
class Step:
    """One fix on one release. `changes` go on top of the earlier steps'."""

    fix: Fix
    state: FixState
    detail: str = ""
    variant: PatchFile | None = None
    message: Message = field(default_factory=Message)
    changes: Changes = field(default_factory=dict)
    left_out: tuple[str, ...] = ()
    unreachable: bool = False  # the conflict is that this copy does not hold the files as source


@dataclass(frozen=True)
class Plan:
    project: Project
    version: Version
    steps: tuple[Step, ...]
    bundle: Changes
    changes: Changes  # the net effect of the bundle and all steps

    @property
    def applied(self) -> tuple[Step, ...]:
        return tuple(step for step in self.steps if step.state is FixState.APPLIES)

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
) -> Plan:
    """Plan the chosen fixes (None: all) and those they need on `stock`, a copy of the release.

    `compiled_in` are fixes that it is known to have, although its files cannot show them.
    """
    fixes = project.series.choose(fix_ids)
    planner = _Planner(project, version, stock, form, fixes, compiled_in)
    # A patch that is already there looks like a conflict once a later one has rewritten its lines.
    is_stuck = any(step.state.is_finding for step in planner.steps)
    if is_stuck and (found := find_applied(project, version, stock, form).found):
        planner = _Planner(project, version, stock, form, fixes, {*compiled_in, *found})
    applied = [step.fix for step in planner.steps if step.state is FixState.APPLIES]
    bundle = {
        project.series.path_in(form, path): file
        for path, file in bundle_files(project, version, applied).items()
    }
    changes = net_changes(stock, {**bundle, **planner.changes})
    return Plan(project, version, tuple(planner.steps), bundle, changes)


class _Planner:
    def __init__(
        self,
        project: Project,
        version: Version,
        stock: Tree,
        form: CopyKind,
        fixes: Iterable[Fix],
        present: Collection[str],
    ) -> None:
        self._present = present
        self._project = project
        self._version = version
        self._form = form
        self._shipping = ShippedFiles(project.series, form, stock)
        self.steps: list[Step] = []
        self.changes: dict[str, File | None] = {}
        self._tree = Overlay(stock, self.changes)
        self._stuck_on: dict[str, str] = {}  # path -> the fix that failed to change it
        for fix in fixes:
            self._add(fix)

    def _add(self, fix: Fix) -> None:
        variant = fix.variant(self._version, self._form)
        step = self._patched(fix, variant) if variant else self._unpatched(fix)
        self.steps.append(step)
        self.changes.update(step.changes)

    def _unpatched(self, fix: Fix) -> Step:
        standing = fix.standing(self._version, self._form)
        if partial := fix.partial(self._version):
            return Step(fix, FixState.PARTIAL, f"the release has only: {', '.join(partial.has)}")
        if standing is not BugStatus.AFFECTED:
            return Step(fix, FixState(standing.value))
        if any(self._is_there(fix, variant) for variant in fix.variants):
            return Step(fix, FixState.UPSTREAM, _ALREADY_THERE)
        return Step(
            fix,
            FixState.NO_PATCH,
            f"no patch covers {self._version}. Port one with `backpatch port {fix.id} "
            f"{self._project.name}=={self._version.public}`, or choose other fixes with --fix.",
        )

    def _is_there(self, fix: Fix, variant: PatchFile) -> bool:
        if fix.id in self._present:
            return True
        try:
            patch, _ = self._shipping.adapt_patch(stored_patch(self._project, variant), self._tree)
        except NotShippedAsSource:
            return False
        return is_applied(patch, self._tree)

    def _patched(self, fix: Fix, variant: PatchFile) -> Step:
        stored = stored_patch(self._project, variant)
        step = self._attempt(fix, variant, stored)
        if step.state.is_finding:
            self._stuck_on.update(dict.fromkeys(stored.paths(), fix.id))
        return step

    def _attempt(self, fix: Fix, variant: PatchFile, stored: Patch) -> Step:
        for earlier in self.steps:
            if earlier.fix.id in fix.needs and earlier.state.is_finding:
                return Step(fix, FixState.BLOCKED, f"it needs {earlier.fix.id}", variant)
        try:
            if self._is_there(fix, variant):
                self._require_bundle(fix, variant)
                return Step(fix, FixState.UPSTREAM, _ALREADY_THERE, variant)
            patch, left_out = self._shipping.adapt_patch(stored, self._tree)
            changes = apply_patch(patch, self._tree)
        except Finding as conflict:
            for path in stored.paths():
                if path in self._stuck_on:
                    detail = f"{self._stuck_on[path]} changes {path} first, and does not apply"
                    return Step(fix, FixState.BLOCKED, detail, variant)
            unreachable = isinstance(conflict, NotShippedAsSource)
            return Step(fix, FixState.CONFLICT, str(conflict), variant, unreachable=unreachable)
        return Step(
            fix, FixState.APPLIES, "", variant, stored.commits[0].message, changes, left_out
        )

    def _require_bundle(self, fix: Fix, variant: PatchFile) -> None:
        """A patch that is in without the files that it calls is not a working fix."""
        for path in bundle_files(self._project, self._version, [fix]):
            if self._tree.read(self._project.series.path_in(self._form, path)) is None:
                raise Finding(
                    f"{variant.file} is already applied, but {path}, which comes with it, is "
                    "missing. Start again from the stock files."
                )
