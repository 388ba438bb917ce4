"""Carrying fixes to a release: exactly where a patch fits, and three-way where none does."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from packaging.version import Version

from ..diff import Patch
from ..errors import BackpatchError, Finding
from ..merge import MergeResult, merge
from ..planning.shipped_files import is_side_file
from ..tree import net_changes
from ..workspace import BugStatus, Fix
from . import variants
from .editor import FixOutcome, SeriesEditor
from .source import RemappedTree
from .stack import FixStack, StackedFix, stack_of

# Whether a fix's probe passes on a stock release.
ProbeCheck = Callable[[Fix, Version], bool]


@dataclass(frozen=True)
class Merge:
    """A fix as it is on `base_version`, and what merging it into another release gave."""

    base_version: Version
    base: StackedFix
    result: MergeResult
    layer: StackedFix


class Porter:
    """Takes the series' fixes, in order, to one release. The draft gets what succeeds."""

    def __init__(
        self, bench: SeriesEditor, version: Version, probe: ProbeCheck | None = None
    ) -> None:
        self._bench = bench
        self._draft = bench.draft
        self._version = version
        self._probe = probe
        self._bases: dict[Version, FixStack] = {}
        self._stuck: set[str] = set()
        self.merges: dict[str, Merge] = {}  # the one that each outcome tells of

    @cached_property
    def stack(self) -> FixStack:
        return FixStack(self._bench, self._version)

    def survey(self, fix: Fix) -> FixOutcome:
        """What the release means for the fix. Only what is upstream is recorded."""
        if settled := self._settled(fix, probe_patched=True):
            return settled
        self._stuck.add(fix.id)
        if own := fix.variant(self._version):
            return self._outcome(fix, "conflict", f"{own.file} does not apply", own.file)
        return self._outcome(fix, "no patch")

    def port(self, fix: Fix) -> FixOutcome:
        outcome = (
            self._settled(fix) or self._blocked(fix) or self._widened(fix) or self._merged(fix)
        )
        if outcome.needs_person:
            self._stuck.add(fix.id)
        return outcome

    def pass_over(self, fix: Fix) -> None:
        """Lay the fix if it applies as it is, and record nothing."""
        if fix.wants_patch(self._version) and not self._lay_own(fix):
            self._stuck.add(fix.id)

    def _settled(self, fix: Fix, *, probe_patched: bool = False) -> FixOutcome | None:
        """The outcome for a fix that leaves nothing to port."""
        if not fix.wants_patch(self._version):
            return self._outcome(fix, fix.standing(self._version).value)
        own = fix.variant(self._version)
        if probe_patched and self._probe_passes(fix):
            return self._upstream(fix, "its probe passes on stock")
        if own and self._lay_own(fix):
            return self._outcome(fix, "applies", patch=own.file)
        if any(self.stack.has(self._draft.patch(variant)) for variant in fix.variants):
            return self._upstream(fix, "the patch's result is already there")
        if not probe_patched and self._probe_passes(fix):
            return self._upstream(fix, "its probe passes on stock")
        return None

    def _lay_own(self, fix: Fix) -> bool:
        own = fix.variant(self._version)
        if own and (layer := self.stack.layer_of(self._draft.patch(own))):
            self.stack.push(fix.id, layer)
        return fix.id in self.stack.layers

    def _probe_passes(self, fix: Fix) -> bool:
        # A probe that passes where the patch was written is a faulty probe, which `test` reports.
        written_here = any(variant.base == self._version for variant in fix.variants)
        affected = fix.standing(self._version) is BugStatus.AFFECTED
        return bool(
            self._probe and affected and not written_here and self._probe(fix, self._version)
        )

    def _upstream(self, fix: Fix, reason: str) -> FixOutcome:
        variants.mark_upstream(self._draft, fix.id, self._version)
        return self._outcome(fix, "upstream", reason)

    def _blocked(self, fix: Fix) -> FixOutcome | None:
        if waiting := [needed for needed in fix.needs if needed in self._stuck]:
            return self._outcome(fix, "blocked", f"it needs {', '.join(waiting)}")
        return None

    def _widened(self, fix: Fix) -> FixOutcome | None:
        usable = variants.usable_variants(fix, self._version)
        nearest = [fix.variant(version) for version in self._neighbours(fix)]
        for variant in sorted(usable, key=lambda variant: variant not in nearest):
            if layer := self.stack.layer_of(self._draft.patch(variant)):
                variants.widen(self._draft, fix.id, variant, [self._version])
                return self._laid(fix, layer, self._outcome(fix, "widened", patch=variant.file))
        return None

    def _merged(self, fix: Fix) -> FixOutcome:
        attempts = []
        for attempt in self._merges(fix):
            placements = attempt.result.placements
            code = [each for each in placements if not is_side_file(each.base_path)] or placements
            if code and all(each.status == "upstream" for each in code):
                return self._upstream(fix, "the release has made the same change")
            if attempt.result.clean and attempt.layer.changes:
                try:
                    file = variants.record(self._draft, fix.id, self.stack, attempt.layer)
                except Finding as finding:  # a carried test that this release does publish
                    return self._outcome(fix, "conflict", remarks=[str(finding)])
                self.merges[fix.id] = attempt
                detail, remarks = f"from {attempt.base_version}", list(map(str, placements))
                return self._laid(
                    fix, attempt.layer, self._outcome(fix, "merged", detail, file, remarks)
                )
            attempts.append(attempt)
        if not attempts:
            return self._outcome(
                fix, "conflict", "it applies to no release that it could come from"
            )
        best = self.merges[fix.id] = min(attempts, key=lambda a: len(a.result.conflicts))
        conflicts, total = best.result.conflicts, len(best.result.placements)
        detail = f"{len(conflicts)} of {total} changes, from {best.base_version}"
        return self._outcome(fix, "conflict", detail, remarks=list(map(str, conflicts)))

    def _merges(self, fix: Fix) -> Iterator[Merge]:
        for version in self._neighbours(fix):
            if version not in self._bases:
                self._bases[version] = stack_of(self._bench, version)
            variant = fix.variant(version)
            if variant and (base := self._bases[version].layers.get(fix.id)):
                old, new = self._bases[version].source, self.stack.source
                changes = {new.own_path(path): file for path, file in base.changes.items()}
                base = replace(base, before=RemappedTree(base.before, old, new), changes=changes)
                yield merge_onto(self.stack, self._draft.patch(variant), base, version)

    def _neighbours(self, fix: Fix) -> list[Version]:
        """The nearest release below and the nearest above that have a patch."""
        lock = self._draft.lock
        known = [version for version in lock if version != self._version and fix.variant(version)]
        bases = (variant.base for variant in fix.variants if variant.base)
        known = known or [base for base in bases if base != self._version and fix.variant(base)]
        below = max((version for version in known if version < self._version), default=None)
        above = min((version for version in known if version > self._version), default=None)
        return [version for version in (below, above) if version]

    def _laid(self, fix: Fix, layer: StackedFix, outcome: FixOutcome) -> FixOutcome:
        needs = variants.note_needs(self._draft, fix.id, self.stack)
        self.stack.push(fix.id, layer)
        return replace(outcome, remarks=(*outcome.remarks, *layer_remarks(layer, needs)))

    def _outcome(
        self,
        fix: Fix,
        result: str,
        detail: str = "",
        patch: str | None = None,
        remarks: Sequence[str] = (),
    ) -> FixOutcome:
        return FixOutcome(fix.id, str(self._version), result, detail, patch, tuple(remarks))


def merge_onto(stack: FixStack, patch: Patch, base: StackedFix, base_version: Version) -> Merge:
    """Merge `base`, the effect of `patch` elsewhere, into the top of `stack`."""
    _, unpublished = stack.fit(patch)
    carried = tuple(file for file in patch.files() if file in (*unpublished, *base.carried))
    skipped = {path for file in carried for path in file.paths()}
    changes = {path: file for path, file in base.changes.items() if path not in skipped}
    result = merge(base.before, changes, stack.tree)
    layer = StackedFix(base.message, stack.tree, net_changes(stack.tree, result.changes), carried)
    return Merge(base_version, base, result, layer)


def layer_remarks(layer: StackedFix, needs: Sequence[str]) -> list[str]:
    remarks = [f"needs {', '.join(needs)}"] if needs else []
    if paths := dict.fromkeys(file.path for file in layer.carried):
        remarks.append(f"kept unchecked, as the release does not publish it: {', '.join(paths)}")
    return remarks


def port_fixes(
    bench: SeriesEditor,
    versions: Collection[Version],
    fix_ids: Collection[str] | None,
    probe: ProbeCheck | None,
) -> list[FixOutcome]:
    """Port the chosen fixes (None: all) and those that they need."""
    chosen = [fix.id for fix in bench.draft.series.choose(fix_ids)]
    if not chosen:
        raise BackpatchError(f"{bench.name} has no fix yet. Import one with `backpatch add`.")
    outcomes = []
    for version in _outwards(bench, versions, chosen):
        porter = Porter(bench, version, probe)
        for fix in bench.draft.series.fixes:
            if fix.id in chosen:
                outcomes.append(porter.port(fix))
            if fix.id == chosen[-1]:
                break
            if fix.id not in chosen:
                porter.pass_over(fix)
    for fix_id in chosen:
        for gone, kept in variants.fold_identical(bench, fix_id):
            bench.note(f"{gone} is the same as {kept}, which takes its place.")
            outcomes = [replace(o, patch=kept) if o.patch == gone else o for o in outcomes]
    return sorted(outcomes, key=lambda outcome: Version(outcome.release))


def _outwards(
    bench: SeriesEditor, versions: Collection[Version], chosen: list[str]
) -> list[Version]:
    """Nearest to a patched release first, so that each port starts from the one before."""
    locked, fixes = list(bench.draft.lock), bench.draft.series.choose(chosen)
    patched = [at for at, version in enumerate(locked) if fixes[-1].variant(version)]
    return sorted(
        versions, key=lambda v: min((abs(locked.index(v) - at) for at in patched), default=0)
    )


def survey_releases(
    bench: SeriesEditor, versions: Collection[Version], probe: ProbeCheck | None
) -> list[FixOutcome]:
    porters = (Porter(bench, version, probe) for version in versions)
    return [porter.survey(fix) for porter in porters for fix in bench.draft.series.fixes]
