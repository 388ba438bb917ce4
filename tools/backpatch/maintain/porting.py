"""Carrying fixes to a release: exactly where a patch fits, and three-way where none does."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial

from packaging.version import Version

from ..diff import Patch
from ..diff.anchoring import has_unfixed_twin, lacks_headings, with_headings
from ..errors import BackpatchError, Finding
from ..planning.applied_patches import is_missing
from ..planning.planner import Step
from ..planning.states import FixState
from ..workspace import BugStatus, Fix, PatchFile
from . import upstream_range, variants
from .editor import FixOutcome, SeriesChange, SeriesEditor
from .merging import Merge, layer_remarks, merge_onto
from .needs import note_needs
from .source import RemappedTree
from .stack import FixStack, StackedFix, has_bug, stack_of
from .upstream_copy import is_upstream_copy, upstream_layer

# Whether a fix's probe passes on a stock release.
ProbeCheck = Callable[[Fix, Version], bool]


class Porter:
    """Takes the series' fixes, in order, to one release. The draft gets what succeeds."""

    def __init__(
        self, editor: SeriesEditor, version: Version, probe: ProbeCheck | None = None
    ) -> None:
        self._editor = editor
        self._draft = editor.draft
        self._version = version
        self._probe = probe
        self._stack_on = cache(partial(stack_of, editor))  # another release, with its fixes
        self._stock_of = cache(partial(FixStack, editor))
        self.merges: dict[str, Merge] = {}  # the one that each outcome tells of

    @cached_property
    def stack(self) -> FixStack:
        return FixStack(self._editor, self._version)

    def survey(self, fix: Fix) -> FixOutcome:
        """What the release means for the fix. Only whether it is upstream is recorded."""
        step = self._judge(fix)
        if step.state is FixState.APPLIES and self._probe_passes(step.fix):
            return self._upstream_by_probe(fix)
        if settled := self._settled(step):
            return settled
        self.stack.planner.add(step)
        file = step.variant.file if step.variant else None
        details = {FixState.CONFLICT: "it does not apply", FixState.BLOCKED: step.detail}
        return self._outcome(fix, step.state, details.get(step.state, ""), file)

    def port(self, fix: Fix) -> FixOutcome:
        step = self._judge(fix)
        fix = step.fix
        is_partial = step.state is FixState.PARTIAL
        settled = None if is_partial else self._settled(step)
        outcome = settled or self._blocked(fix) or self._widened(fix) or self._merged(fix)
        if outcome.needs_person and is_partial:  # the release builds without the rest
            detail = f"{step.detail}. The rest does not merge: {outcome.detail}"
            return replace(outcome, result=FixState.PARTIAL, detail=detail)
        if outcome.needs_person:
            self.stack.planner.add(Step(fix, FixState.CONFLICT))
        return outcome

    def pass_over(self, fix: Fix) -> None:
        """Lay the fix if it applies as it is, and record nothing."""
        if fix.wants_patch(self._version):
            self._take(self.stack.planner.judge(fix))

    def _judge(self, fix: Fix) -> Step:
        """The planner's step, once a presumption that it disproves is out of the series."""
        bug_status = fix.bug_status(self._version)
        is_presumed = bug_status is BugStatus.UPSTREAM and fix.verify_upstream
        if not (has_bug(fix, self._version) or is_presumed):
            return Step(fix, FixState(bug_status.value))  # without a download
        step = self.stack.planner.judge(fix)
        if is_presumed and step.state.is_finding:
            upstream_range.end_at(self._draft, fix.id, self._version)
            return self._judge(self._draft.series.fix(fix.id))
        if self._is_look_alike(step):
            return Step(
                fix, FixState.CONFLICT if step.variant else FixState.NO_PATCH, "", step.variant
            )
        return step

    def _take(self, step: Step) -> None:
        if step.state is FixState.APPLIES and step.variant:
            patch = self._draft.patch(step.variant)
            self.stack.push(step.fix.id, self.stack.layer(patch, step.changes, step.left_out))
        else:
            self.stack.planner.add(step)

    def _settled(self, step: Step) -> FixOutcome | None:
        """The outcome for a fix that leaves nothing to port."""
        fix = step.fix
        if step.state.is_finding:
            return self._upstream_by_probe(fix) if self._probe_passes(fix) else None
        if step.found_in:
            return self._upstream(fix, step.detail)
        if step.state is FixState.APPLIES and step.variant:
            self._take(step)
            return self._outcome(fix, step.state, patch=step.variant.file)
        return self._outcome(fix, step.state, step.detail)

    def _is_look_alike(self, step: Step) -> bool:
        """Whether the base of a patch without headings shows that the planner was misled."""
        fix = step.fix
        if step.state is FixState.APPLIES and step.variant:
            return not self._changes_same_code(fix, step.variant)
        if not step.found_in:
            return False
        held = [each for each in fix.variants if self.stack.has(self._draft.patch(each))]
        return bool(held) and not any(self.stack.has(self._headed(fix, each)) for each in held)

    def _changes_same_code(self, fix: Fix, variant: PatchFile) -> bool:
        patch, headed = self._draft.patch(variant), self._headed(fix, variant)
        if headed is patch:
            return True
        plain, checked = self.stack.layer_of(patch), self.stack.layer_of(headed)
        return bool(plain and checked and plain.changes == checked.changes)

    def _headed(self, fix: Fix, variant: PatchFile) -> Patch:
        """The patch, with its hunks' definitions as they are on the release that it was made on."""
        patch = self._draft.patch(variant)
        base = variant.base or next((v for v in self._draft.lock if v in variant.releases), None)
        if not base or base == self._version or not lacks_headings(patch):
            return patch
        try:
            layer = self._stack_on(base).layers.get(fix.id)
        except BackpatchError:  # as when offline: the patch's own lines must do
            return patch
        return with_headings(patch, layer.before, layer.after) if layer else patch

    def _probe_passes(self, fix: Fix) -> bool:
        # A probe that passes where the patch was written is a faulty probe, which `test` reports.
        written_here = any(variant.base == self._version for variant in fix.variants)
        affected = fix.bug_status(self._version) is BugStatus.AFFECTED
        return bool(
            self._probe and affected and not written_here and self._probe(fix, self._version)
        )

    def _upstream(self, fix: Fix, reason: str) -> FixOutcome:
        if fix.partial(self._version):
            detail = f"{reason}. If it has the whole fix, take it out of [[fix.partial]]"
            return self._outcome(fix, FixState.PARTIAL, detail)

        def takes_patch(later: Version) -> bool:
            if fix.variant(later):
                return fix.id in self._stack_on(later).layers
            stock, patches = self._stock_of(later), map(self._draft.patch, fix.variants)
            own = (patch.relocated(stock.source.own_path) for patch in patches)
            return any(is_missing(patch, stock.files, stock.tree) for patch in own)

        upstream_range.start_at(self._draft, fix.id, self._version, takes_patch)
        return self._outcome(fix, FixState.UPSTREAM, reason)

    def _upstream_by_probe(self, fix: Fix) -> FixOutcome:
        upstream_range.start_at(self._draft, fix.id, self._version)
        return self._outcome(fix, FixState.UPSTREAM, "its probe passes on stock")

    def _blocked(self, fix: Fix) -> FixOutcome | None:
        if waiting := self.stack.planner.unmet_needs(fix):
            return self._outcome(fix, FixState.BLOCKED, f"it needs {', '.join(waiting)}")
        return None

    def _widened(self, fix: Fix) -> FixOutcome | None:
        usable = variants.usable_variants(fix, self._version)
        if len(usable) > 1:
            nearest = [fix.variant(version) for version in self._neighbours(fix)]
            usable.sort(key=lambda variant: variant not in nearest)
        for variant in usable:
            patch = self._draft.patch(variant)
            layer = self.stack.layer_of(patch)
            if layer and has_unfixed_twin(patch, layer.after, trust_headings=False):
                merge = next(self._merges(fix), None)  # only that can tell which one is meant
                if merge and not (merge.result.clean and merge.layer.changes == layer.changes):
                    continue
            if layer and self._changes_same_code(fix, variant):
                variants.widen(self._draft, fix.id, variant, [self._version])
                outcome = self._outcome(fix, SeriesChange.WIDENED, patch=variant.file)
                return self._laid(fix, layer, outcome)
        return None

    def _merged(self, fix: Fix) -> FixOutcome:
        attempts = []
        for attempt in self._merges(fix):
            if attempt.is_upstream:
                return self._upstream(fix, "the release has made the same change")
            if attempt.result.clean and attempt.layer.changes:
                return self._recorded(fix, attempt)
            attempts.append(attempt)
        if not attempts:
            detail = "it applies to no release that it could come from"
            return self._outcome(fix, FixState.CONFLICT, detail)
        best = self.merges[fix.id] = min(attempts, key=lambda each: len(each.result.conflicts))
        conflicts, total = best.result.conflicts, len(best.result.placements)
        detail = f"{len(conflicts)} of {total} changes, from {self._source_of(best)}"
        return self._outcome(fix, FixState.CONFLICT, detail, remarks=list(map(str, conflicts)))

    def _recorded(self, fix: Fix, merge: Merge) -> FixOutcome:
        try:
            file = variants.record(self._draft, fix.id, self.stack, merge.layer)
        except Finding as finding:  # a carried file that this release does publish
            return self._outcome(fix, FixState.CONFLICT, remarks=[str(finding)])
        self.merges[fix.id] = merge
        detail, remarks = f"from {self._source_of(merge)}", list(map(str, merge.result.placements))
        outcome = self._outcome(fix, SeriesChange.MERGED, detail, file, remarks)
        return self._laid(fix, merge.layer, outcome)

    def _merges(self, fix: Fix) -> Iterator[Merge]:
        for version in self._neighbours(fix):
            variant = fix.variant(version)
            if variant and (base := self._stack_on(version).layers.get(fix.id)):
                old, new = self._stack_on(version).source, self.stack.source
                changes = {new.own_path(path): file for path, file in base.changes.items()}
                base = replace(base, before=RemappedTree(base.before, old, new), changes=changes)
                yield merge_onto(self.stack, self._draft.patch(variant), base, version)
        for copy in map(self._draft.patch, filter(is_upstream_copy, fix.variants)):
            yield merge_onto(self.stack, copy, upstream_layer(copy), self._version)

    def _source_of(self, merge: Merge) -> str:
        is_copy = merge.base_version == self._version
        return "upstream's commit" if is_copy else str(merge.base_version)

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
        needs = note_needs(self._draft, fix.id, self.stack)
        self.stack.push(fix.id, layer)
        return replace(outcome, remarks=(*outcome.remarks, *layer_remarks(layer, needs)))

    def _outcome(
        self,
        fix: Fix,
        result: FixState | SeriesChange,
        detail: str = "",
        patch: str | None = None,
        remarks: Sequence[str] = (),
    ) -> FixOutcome:
        return FixOutcome(fix.id, str(self._version), result, detail, patch, tuple(remarks))


def port_fixes(
    editor: SeriesEditor,
    versions: Collection[Version],
    fix_ids: Collection[str] | None,
    probe: ProbeCheck | None,
) -> list[FixOutcome]:
    """Port the chosen fixes (None: all) and those that they need."""
    chosen = [fix.id for fix in editor.draft.series.choose(fix_ids)]
    if not chosen:
        raise BackpatchError(f"{editor.name} has no fix yet. Import one with `backpatch add`.")
    outcomes = []
    for version in _outwards(editor, versions, chosen):
        porter = Porter(editor, version, probe)
        for fix in editor.draft.series.fixes:
            if fix.id in chosen:
                outcomes.append(porter.port(fix))
            if fix.id == chosen[-1]:
                break
            if fix.id not in chosen:
                porter.pass_over(fix)
    for fix_id in chosen:
        for gone, kept in variants.fold_identical(editor, fix_id):
            editor.note(f"{gone} is the same as {kept}, which takes its place.")
            outcomes = [replace(o, patch=kept) if o.patch == gone else o for o in outcomes]
    return sorted(outcomes, key=lambda outcome: Version(outcome.release))


def _outwards(
    editor: SeriesEditor, versions: Collection[Version], chosen: list[str]
) -> list[Version]:
    """Nearest to a patched release first, so that each port starts from the one before."""
    locked, fixes = list(editor.draft.lock), editor.draft.series.choose(chosen)
    patched = [at for at, version in enumerate(locked) if fixes[-1].variant(version)]
    return sorted(
        versions, key=lambda v: min((abs(locked.index(v) - at) for at in patched), default=0)
    )


def survey_releases(
    editor: SeriesEditor, versions: Collection[Version], probe: ProbeCheck | None
) -> list[FixOutcome]:
    porters = (Porter(editor, version, probe) for version in versions)
    return [porter.survey(fix) for porter in porters for fix in editor.draft.series.fixes]
