"""The one place that decides whether a fix applies, is upstream or conflicts."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cache, partial

from packaging.version import Version

from ..diff import Conflict, Message, Patch
from ..errors import Finding
from ..tree import Changes, CopyKind, Overlay, Tree
from ..workspace import BugStatus, Fix, PatchFile, Project
from .applied_patches import PatchReader, find_applied, held_variant, is_missing, put_in, take_out
from .shipped_files import ForOtherCopies, NotShippedAsSource, ShippedFiles
from .states import FixState

_ALREADY_THERE = "the patch's result is already there"


@dataclass(frozen=True)
class Step:
    """One fix on one release. `changes` go on top of the earlier steps'."""

    fix: Fix
    state: FixState
    detail: str = ""
    variant: PatchFile | None = None
    message: Message = field(default_factory=Message)
    changes: Changes = field(default_factory=dict, repr=False)
    left_out: tuple[str, ...] = ()
    unreachable: bool = False  # this copy does not hold the files as source
    found_in: tuple[str, ...] = ()  # the copy's files that already hold the patch's lines
    error: Finding | None = None  # why the patch does not fit

    def to_json(self) -> dict[str, object]:
        return {
            "fix": self.fix.id,
            "state": self.state.value,
            "detail": self.detail,
            "patch": self.variant and self.variant.file,
            "files": sorted(self.changes),
            "left_out": self.left_out,
        }


class Planner:
    """Walks a series over one copy of a release: `judge` each fix in order, then `add` its step."""

    def __init__(
        self,
        project: Project,
        version: Version,
        stock: Tree,
        form: CopyKind,
        files: ShippedFiles,
        read: PatchReader,
    ) -> None:
        self.tree = stock  # with the changes so far
        self.changes: Changes = {}
        self.changed_by: dict[str, list[str]] = {}  # path -> fix ids
        self._project, self._version, self._form = project, version, form
        self._stock, self._files, self._read = stock, files, read
        self._stuck: dict[str, Fix] = {}
        self._applied = cache(
            partial(find_applied, project, version, stock, form, files, read=read)
        )

    def add(self, step: Step) -> None:
        if step.state.is_finding:
            self._stuck[step.fix.id] = step.fix
        self.lay(step.changes, step.fix.id)

    def lay(self, changes: Changes, fix_id: str = "") -> None:
        self.changes = {**self.changes, **changes}
        self.tree = Overlay(self._stock, self.changes)
        for path in changes if fix_id else ():
            self.changed_by.setdefault(path, []).append(fix_id)

    def unmet_needs(self, fix: Fix) -> list[str]:
        return [needed for needed in fix.needs if needed in self._stuck]

    def judge(self, fix: Fix) -> Step:
        bug_status = fix.bug_status(self._version, self._form)
        if bug_status is BugStatus.UPSTREAM and fix.verify_upstream and self._has_lost(fix):
            detail = "an earlier release has the fix, yet this one has the code that it replaces"
            return Step(fix, FixState.NO_PATCH, f"{detail}. {self._how_to_port(fix)}")
        if bug_status in (BugStatus.UPSTREAM, BugStatus.UNAFFECTED):
            return Step(fix, FixState(bug_status.value))
        own = fix.variant(self._version, self._form)
        if own is None and (part := fix.partial(self._version)):
            return Step(fix, FixState.PARTIAL, part.detail)
        step = self._attempt(fix, own) if own else self._without_patch(fix)
        # What an earlier fix undoes, such as a change that this one takes back, is not there.
        is_redone = step.state is FixState.APPLIES and self.changed_by.keys() & step.changes.keys()
        found = self._found_in(fix, is_stuck=step.state.is_finding)
        if found and not (is_redone and self._is_undone(fix, own)):
            return Step(fix, FixState.UPSTREAM, _ALREADY_THERE, own, found_in=found)
        if own and self.changed_by and take_out(self._read(own), self._files, self.tree):
            return Step(fix, FixState.UPSTREAM, "an earlier fix makes the same change", own)
        return step

    def _attempt(self, fix: Fix, own: PatchFile) -> Step:
        patch, error = self._read(own), None
        try:
            changes, left_out = put_in(patch, self._files, self.tree)
        except ForOtherCopies as reason:
            return Step(fix, FixState.UNAFFECTED, str(reason), own, unreachable=True)
        except Finding as finding:
            error = finding
        if unmet := self.unmet_needs(fix):
            state, detail = FixState.BLOCKED, f"it needs {', '.join(unmet)}"
        elif error is None:
            return Step(fix, FixState.APPLIES, "", own, patch.commits[0].message, changes, left_out)
        elif blocker := self._blocker(patch, error):
            state, detail = FixState.BLOCKED, blocker
        else:
            state, detail = FixState.CONFLICT, str(error)
        unreachable = isinstance(error, NotShippedAsSource)
        return Step(fix, state, detail, own, unreachable=unreachable, error=error)

    def _without_patch(self, fix: Fix) -> Step:
        detail = f"no patch covers {self._version}. {self._how_to_port(fix)}"
        return Step(fix, FixState.NO_PATCH, detail)

    def _how_to_port(self, fix: Fix) -> str:
        return (
            f"Port one with `backpatch port {fix.id} {self._project.name}=={self._version.public}`,"
            " or choose other fixes with --fix."
        )

    def _found_in(self, fix: Fix, *, is_stuck: bool) -> tuple[str, ...]:
        """The files of the stock copy that hold the fix, perhaps under later fixes."""
        if found := self._applied(with_upstream=False).found.get(fix.id):
            return found
        if not is_stuck:
            return ()
        own = fix.variant(self._version, self._form)
        held = held_variant(fix, own, self._files, self._stock, self._read)
        return tuple(held or self._applied(with_upstream=True).found.get(fix.id, ()))

    def _is_undone(self, fix: Fix, own: PatchFile | None) -> bool:
        return own is not None and not take_out(self._read(own), self._files, self.tree)

    def _has_lost(self, fix: Fix) -> bool:
        """Whether a release that is only presumed to have the fix has the code that it replaces."""
        if fix.id in self._applied(with_upstream=True).found:
            return False
        missing = (is_missing(self._read(each), self._files, self.tree) for each in fix.variants)
        return bool(self.unmet_needs(fix)) or any(missing)

    def _blocker(self, patch: Patch, error: Finding) -> str:
        """Names an earlier fix that did not go in, and whose result the patch starts from."""
        if isinstance(error, Conflict):
            moved = self._project.series.path_in
            paths = [path for path in patch.paths() if moved(self._form, path) == error.path]
            for earlier in self._stuck.values():
                own = earlier.variant(self._version, self._form)
                patches = map(self._read, [own] if own else earlier.variants)
                if any(builds_on(patch, other, paths) for other in patches):
                    return f"{earlier.id} changes {error.path} first, and does not apply"
        return ""


def builds_on(patch: Patch, earlier: Patch, paths: Collection[str]) -> bool:
    """Whether, in one of these files, `patch` expects something that `earlier` makes."""
    for file in (file for file in earlier.files() if file.path in paths):
        hunks = [hunk for own in patch.files() if file.path in own.paths() for hunk in own.hunks]
        if file.old_path != file.new_path or not (hunks and file.hunks):
            return True
        expected = set().union(*(_neighbours(hunk.old) for hunk in hunks))
        if any(expected & (_neighbours(h.new) - _neighbours(h.old)) for h in file.hunks):
            return True
    return False


def _neighbours(lines: Iterable[bytes]) -> set[tuple[bytes, bytes]]:
    """Each line with the next, so that a line that was removed leaves a trace too."""
    filled = [line for line in lines if line.strip()]
    return {*zip(filled, filled), *zip(filled, filled[1:])}
