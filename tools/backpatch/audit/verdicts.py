"""One answer for each fix. The patches' lines decide, and records can only add doubt or detail."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from .._util.words import listed
from ..distributions.naming import stock_version
from ..planning.applied_patches import fits
from ..planning.plan import FixState, Step, make_plan
from ..planning.shipped_files import NotShippedAsSource, ShippedFiles, stored_patch
from ..workspace import BugStatus, Fix, PatchFile
from ..workspace.bundles import bundle_files
from .claims import Claim, manifest_paths
from .dependencies import unmet_requirements
from .subjects import AuditSubject


@dataclass(frozen=True)
class AuditVerdict:
    fix: Fix
    answer: FixState
    detail: str = ""
    patchable: bool = False  # the files are stock where it matters, so the patch would go in
    compiled: bool = False  # only a build from source can put it in
    unmet: tuple[str, ...] = ()  # the requirements that it brought, and that are not installed


@dataclass(frozen=True)
class Audit:
    subject: AuditSubject
    release: Version  # what it was judged as: for a build of a backpatch branch, the branch's tag
    verdicts: tuple[AuditVerdict, ...]

    @property
    def passes(self) -> bool:
        return all(verdict.answer.passes for verdict in self.verdicts)


def audit(subject: AuditSubject, fix_ids: Collection[str] | None = None) -> Audit:
    """The chosen fixes (None: all) and those that they need."""
    fixes, version = subject.project.series.choose(fix_ids), subject.version
    is_nightly = version.is_prerelease and not subject.project.covers(version)
    # A build of a backpatch branch takes a development version from git, so it looks like one.
    manifest = subject.claims.manifest if is_nightly else None
    build = stock_version(version)
    release = build if build in subject.project.lock else Version(version.public)
    examiner = _Examiner(subject, manifest.release if manifest else release)
    if is_nightly and not (manifest and examiner.found.keys() & manifest.fixes):
        detail = f"{version} is not a final release, so the series cannot say what it holds"
        return Audit(subject, version, all_unknown(fixes, detail))
    return Audit(subject, examiner.release, tuple(map(examiner.verdict, fixes)))


def all_unknown(fixes: Sequence[Fix], reason: str) -> tuple[AuditVerdict, ...]:
    return tuple(AuditVerdict(fix, FixState.UNKNOWN, reason) for fix in fixes)


class _Examiner:
    def __init__(self, subject: AuditSubject, release: Version) -> None:
        self.release, self._subject = release, subject
        self._project, self._form, self._tree = subject.project, subject.form, subject.tree
        self._claims = subject.claims
        self._revision = self._project.series.revision
        # The whole series, as a later fix may have rewritten the lines of one that is asked about.
        plan = make_plan(self._project, release, self._tree, self._form)
        self._steps = {step.fix.id: step for step in plan.steps}
        self.found = {step.fix.id: step.found_in for step in plan.steps if step.found_in}
        self._touched = {s.fix.id: set(self._paths_of(s.variant)) for s in plan.steps if s.variant}

    def verdict(self, fix: Fix) -> AuditVerdict:
        verdict, variant = self._by_own_files(fix), self._steps[fix.id].variant
        if not (verdict.answer is FixState.PATCHED and variant):
            return verdict
        unmet = dict(unmet_requirements(self._subject, stored_patch(self._project, variant)))
        detail = "; ".join(f"it requires {each}, and {found}" for each, found in unmet.items())
        return AuditVerdict(fix, FixState.PARTIAL, detail, unmet=tuple(unmet)) if unmet else verdict

    def _by_own_files(self, fix: Fix) -> AuditVerdict:
        step = self._steps[fix.id]
        if step.state is FixState.UNAFFECTED:
            return AuditVerdict(fix, FixState.UNAFFECTED, step.detail)
        if fix.bug_status(self.release, self._form) is BugStatus.UPSTREAM:
            return self._upstream(step)
        if self._claims.interrupted:
            detail = "a run of backpatch was interrupted here, and the next one undoes its work"
            return AuditVerdict(fix, FixState.MODIFIED, detail, patchable=True)
        claim = self._claim(fix)
        edited = self._claims.edited(self._tree, claim) if claim else []
        if edited and (step.found_in or step.error or not step.variant):
            detail = f"changed or removed since it was patched: {listed(edited, 3)}"
            return AuditVerdict(fix, FixState.MODIFIED, detail)
        intact = claim if claim and claim.whole and not edited else None
        if step.found_in:
            return self._present(fix, intact)
        return self._recorded(fix, intact) if intact else self._absent(fix)

    def _claim(self, fix: Fix) -> Claim | None:
        """The record of `fix`, without the files that only other fixes answer for."""
        claim = self._claims.fixes.get(fix.id)
        if claim is None:
            return None
        foreign = set().union(*self._touched.values()) - self._touched.get(fix.id, set())
        return replace(claim, paths=tuple(path for path in claim.paths if path not in foreign))

    def _paths_of(self, variant: PatchFile) -> list[str]:
        paths = stored_patch(self._project, variant).paths()
        return [self._project.series.path_in(self._form, path) for path in paths]

    def _upstream(self, step: Step) -> AuditVerdict:
        """The version vouches for the fix, unless a file was swapped for one that has the bug."""
        fix = step.fix
        for variant in fix.variants:
            paths = self._paths_of(variant)
            swapped = self._claims.unlike_record(self._tree, paths)
            swapped += [path for path in paths if path in self._claims.overlaid]
            files = ShippedFiles(self._project.series, self._form, self._tree)
            if swapped and fits(stored_patch(self._project, variant), files, self._tree):
                detail = f"the release has the fix, but the bug is back in {listed(swapped, 3)}"
                return AuditVerdict(fix, FixState.MODIFIED, detail)
        return AuditVerdict(fix, step.state, step.detail.partition(". ")[0])

    def _present(self, fix: Fix, intact: Claim | None) -> AuditVerdict:
        """The patch's lines are there. They are worth nothing without the code that they call."""
        bundle = self._bundle(fix)
        held = {path: file.data for path in bundle if (file := self._tree.read(path))}
        unlike = [path for path, data in bundle.items() if held.get(path) != data]
        if not unlike:
            if not bundle and not intact and self._is_as_published(self.found[fix.id]):
                return AuditVerdict(fix, FixState.UPSTREAM, "the release has the patch's result")
            return AuditVerdict(fix, FixState.PATCHED)
        if not held and not (intact and set(intact.paths) - set(self.found[fix.id])):
            detail = f"the patch is there, but not the code that it calls: {listed(unlike, 3)}"
            return AuditVerdict(fix, FixState.PARTIAL, detail)
        if overlaid := self._overlaid(fix, unlike):
            return overlaid
        if intact:
            detail = f"with the bundled code of {self._age(intact)}"
            return AuditVerdict(fix, FixState.PATCHED, detail)
        detail = f"the bundled code is not the series': {listed(unlike, 3)}"
        return self._labelled_older(fix) or AuditVerdict(fix, FixState.MODIFIED, detail)

    def _bundle(self, fix: Fix) -> dict[str, bytes]:
        files = bundle_files(self._project, self.release, [fix])
        moved = {self._project.series.path_in(self._form, p): f.data for p, f in files.items()}
        labels = manifest_paths(self._project, self._form)
        return {path: data for path, data in moved.items() if path not in labels}

    def _is_as_published(self, paths: Sequence[str]) -> bool:
        claims = self._claims
        is_listed = all(path in claims.record and path not in claims.digests for path in paths)
        if is_listed and not (
            self._subject.version.local or claims.unlike_record(self._tree, paths)
        ):
            return True
        return self._subject.is_locked_file

    def _recorded(self, fix: Fix, claim: Claim) -> AuditVerdict:
        """The files are as backpatch left them, yet today's patch cannot be seen in them."""
        if overlaid := self._overlaid(fix, claim.paths):
            return overlaid
        unseen = isinstance(self._steps[fix.id].error, NotShippedAsSource)
        if unseen and claim.compiled and claim.revision == self._revision:
            return AuditVerdict(fix, FixState.PATCHED, "compiled in, as the wheel's SBOM records")
        detail = f"it has another form of the fix, from {self._age(claim)}"
        return AuditVerdict(fix, FixState.PARTIAL, detail, compiled=unseen)

    def _overlaid(self, fix: Fix, paths: Sequence[str]) -> AuditVerdict | None:
        for path in paths:
            if name := self._claims.overlaid.get(path):
                detail = f"{name} has since rewritten it, in {path}"
                return AuditVerdict(fix, FixState.MODIFIED, detail)
        return None

    def _absent(self, fix: Fix) -> AuditVerdict:
        variant, misfit = fix.variant(self.release, self._form), self._steps[fix.id].error
        if isinstance(misfit, NotShippedAsSource):
            return AuditVerdict(fix, FixState.MISSING, str(misfit), compiled=True)
        if misfit:
            where = str(misfit).partition("\n")[0]
            if self._subject.is_locked_file:
                state = self._steps[fix.id].state
                return AuditVerdict(fix, state, f"the patch does not fit: {where}")
            if self.release not in self._project.lock and not self._claims.manifest:
                return AuditVerdict(fix, FixState.NO_PATCH, f"the patch does not fit: {where}")
            detail = f"the files are neither stock nor patched: {where}"
            return self._labelled_older(fix) or AuditVerdict(fix, FixState.MODIFIED, detail)
        if partial := fix.partial(self.release):
            return AuditVerdict(fix, FixState.PARTIAL, partial.detail, patchable=bool(variant))
        if variant is None:
            detail = (
                f"the files do not show the fix, and the series has no patch for {self.release}"
            )
            return AuditVerdict(fix, FixState.NO_PATCH, detail)
        replaced = "it was patched, and stock files have since taken its place"
        detail = replaced if fix.id in self._claims.fixes else ""
        return AuditVerdict(fix, FixState.MISSING, detail, patchable=True)

    def _labelled_older(self, fix: Fix) -> AuditVerdict | None:
        """A tree from an earlier branch has only its manifest, so it cannot be checked."""
        manifest = self._claims.manifest
        if not manifest or manifest.revision == self._revision or fix.id not in manifest.fixes:
            return None
        detail = f"it is from revision {manifest.revision} of the series, not {self._revision}"
        return AuditVerdict(fix, FixState.PARTIAL, f"{detail}, and has no digests to check")

    def _age(self, claim: Claim) -> str:
        if claim.revision == self._revision:
            return f"another state of revision {claim.revision}"
        return f"revision {claim.revision}; the series is at {self._revision}"
