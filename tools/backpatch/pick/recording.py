"""Writing picked commits into a draft of the series."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from ..diff import Message
from ..errors import BackpatchError, Finding
from ..maintain import naming, range_edits, upstream_copy, variants
from ..maintain.draft import SeriesDraft
from ..maintain.editor import SeriesEditor
from ..maintain.needs import note_needs
from ..maintain.stack import StackedFix, stack_of
from ..maintain.upstream_tags import ReleaseTags
from ..tree import net_changes
from ..workspace import Fix
from .carrying import CarriedCommit, Carrier
from .clone import commit_link
from .commits import UpstreamCommit
from .proof import Proof


@dataclass(frozen=True)
class PlannedFix:
    """The commits that make one fix."""

    id: str
    commits: tuple[UpstreamCommit, ...]
    advisories: tuple[str, ...] = ()
    is_prerequisite: bool = False


class Recorder:
    def __init__(
        self,
        editor: SeriesEditor,
        version: Version,
        carrier: Carrier,
        tags: ReleaseTags,
        repository: str,
    ) -> None:
        self._editor = editor
        self._version = version
        self._carrier = carrier
        self._tags = tags
        self._repository = repository

    def record(self, fixes: Sequence[PlannedFix]) -> dict[str, list[CarriedCommit]]:
        """Add the fixes to the editor's draft. Returns the merges of those that needed one."""
        draft, merges, stuck = self._editor.draft, {}, False
        known = [fix.id for fix in draft.series.fixes]
        for at, planned in enumerate(fixes):
            if planned.id not in known:
                before = next((later.id for later in fixes[at:] if later.id in known), None)
                draft.text.add_fix(
                    {"id": planned.id, "title": self._message(planned).subject}, before
                )
            self._refuse_other_fix(draft.series.fix(planned.id), planned)
            self._describe(draft, planned)
            if draft.series.fix(planned.id).variant(self._version):
                continue
            if not stuck:
                merges[planned.id] = self._store_patch(draft, planned)
                stuck = not merges[planned.id][-1].result.clean
            if stuck:
                self._store_upstream_copy(draft, planned)
            elif planned.id not in known and not planned.is_prerequisite:
                needs = [each.id for each in fixes[:at] if each.is_prerequisite]
                _extend(draft, planned.id, "needs", needs)
        return merges

    def _refuse_other_fix(self, fix: Fix, planned: PlannedFix) -> None:
        held = {origin.commit for origin in fix.origins}
        new = [commit.short_id for commit in self._with_code(planned) if commit.id not in held]
        if new and fix.variant(self._version):
            raise BackpatchError(
                f"{fix.id} has a patch for {self._version} already, without {', '.join(new)}. "
                f"Give another --id, or run `backpatch drop {fix.id}` and pick all of its commits."
            )

    def _describe(self, draft: SeriesDraft, planned: PlannedFix) -> None:
        fix = draft.series.fix(planned.id)
        links = (commit_link(self._repository, commit.id) for commit in planned.commits)
        _extend(draft, fix.id, "links", list(filter(None, links)))
        _extend(draft, fix.id, "advisories", planned.advisories)
        upstream = self._tags.holding(commit.id for commit in self._with_code(planned))
        if upstream.parts and not fix.upstream.parts and self._version not in upstream:
            draft.text.set(draft.text.fix(fix.id), "upstream", range_edits.as_value(upstream))
        for commit in planned.commits:
            if all(origin.commit != commit.id for origin in fix.origins):
                origin = {"commit": commit.id, "repository": self._repository}
                draft.text.add_table(fix.id, "origin", {**origin, "author": commit.message.author})

    def _store_patch(self, draft: SeriesDraft, planned: PlannedFix) -> list[CarriedCommit]:
        fixes = draft.series.fixes
        stack = stack_of(
            self._editor, self._version, fixes[: fixes.index(draft.series.fix(planned.id))]
        )
        carried = self._carrier.carry_all(self._with_code(planned), stack.tree)
        if carried[-1].result.clean:
            changes = {path: file for each in carried for path, file in each.result.changes.items()}
            layer = StackedFix(self._message(planned), stack.tree, net_changes(stack.tree, changes))
            variants.record(draft, planned.id, stack, layer)
            note_needs(draft, planned.id, stack)
        return carried

    def _store_upstream_copy(self, draft: SeriesDraft, planned: PlannedFix) -> None:
        if any(map(upstream_copy.is_upstream_copy, draft.series.fix(planned.id).variants)):
            return
        commits = self._with_code(planned)
        base = self._carrier.base_of(commits[0])
        carried = self._carrier.carry_all(commits, base)
        if not carried[-1].result.clean:
            raise Finding(
                f"{carried[-1].commit} conflicts with the release, and does not follow from "
                f"{commits[0].short_id} either. Pick them as fixes of their own, without --id."
            )
        changes = {path: file for each in carried for path, file in each.result.changes.items()}
        file = f"{planned.id}/{upstream_copy.FILE_NAME}"
        data = upstream_copy.format_upstream_copy(self._message(planned), base, changes)
        draft.files[draft.path_of(file)] = data
        draft.text.add_patch(planned.id, {"file": file, "releases": []}, 0)

    def _with_code(self, planned: PlannedFix) -> list[UpstreamCommit]:
        return [commit for commit in planned.commits if self._carrier.files_of(commit).code]

    def _message(self, planned: PlannedFix) -> Message:
        commits = self._with_code(planned)
        message = naming.message_for([commit.message for commit in commits], planned.id)
        trailers = [
            f"Upstream-Repository: {self._repository}",
            *(f"Upstream-Commit: {commit.id}" for commit in commits),
            *(f"Advisory: {advisory}" for advisory in planned.advisories),
        ]
        return replace(message, body=f"{message.body}\n\n".lstrip() + "\n".join(trailers))


def record_probe(draft: SeriesDraft, fix: Fix, proof: Proof) -> None:
    """Keep the tests, so that `backpatch test` proves the fix again with no clone."""
    folder = f"probes/{fix.id}"
    for path, file in proof.suite.files.items():
        draft.files[draft.project.matrix_folder / folder / path] = file.data
    values = {
        "file": f"{folder}/{proof.probe_tests[0].partition('::')[0]}",
        "folder": folder,
        "tests": proof.probe_tests,
        "fails-with": proof.fails_with,
        "requires": list(proof.requires) or None,
        "real": f"The wheel's code, under upstream's tests of {proof.suite.commit.short_id}.",
    }
    draft.text.add_probe(fix.id, values)


def _extend(draft: SeriesDraft, fix_id: str, key: str, values: Sequence[str]) -> None:
    old = getattr(draft.series.fix(fix_id), key)
    if not set(values) <= set(old):
        draft.text.set(draft.text.fix(fix_id), key, list(dict.fromkeys([*old, *values])))
