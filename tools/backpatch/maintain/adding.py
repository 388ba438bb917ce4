"""`add`: from patch files, addresses or commits to fixes that are written into the series."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from ..errors import BackpatchError
from ..releases.stock_files import StockFiles
from ..targets.branches.repository import Repository
from ..workspace import Workspace
from . import range_edits
from .arguments import select
from .arrival import Groups
from .draft import SeriesDraft
from .editor import FixOutcome, SeriesEditor
from .importing import attach_probe, describe_fix, group_by_fix, import_patches
from .incoming import Choices, read_commits, read_source
from .upstream_tags import ReleaseTags


@dataclass(frozen=True)
class Added:
    editor: SeriesEditor
    outcomes: Sequence[FixOutcome]
    changed: Sequence[Path]
    fix_id: str  # the first, or the one that was named
    probe: Path | None


def add_fixes(
    workspace: Workspace,
    sources: Sequence[str],
    stock_files: StockFiles,
    choices: Choices | None = None,
    *,
    release: str | None = None,
    clone: Path | None = None,
    probe: Path | None = None,
    dry_run: bool = False,
    note: Callable[[str], None] = lambda text: None,
) -> Added:
    """With `clone`, the sources are commits. With no source, only describe `choices.fix_id`."""
    choices = choices or Choices()
    if not sources and not choices.fix_id:
        raise BackpatchError("Name a patch, or with --id, a fix to describe.")
    known = [fix.id for project in workspace.projects.values() for fix in project.series.fixes]
    words = [release, choices.fix_id if choices.fix_id in known else None]
    selection = select(workspace, list(filter(None, words)), with_fixes=True)
    with ExitStack() as stack:
        editor = SeriesEditor(SeriesDraft(selection.project), stock_files, note)
        stack.enter_context(closing(editor))
        if clone:
            repository = stack.enter_context(Repository(clone))
            patches = [patch for source in sources for patch in read_commits(repository, source)]
        else:
            patches = [patch for source in sources for patch in read_source(source, stock_files)]
        for text in (text for incoming in patches for text in incoming.patch.notes):
            note(f"warning: {text}")
        if len(patches) > 1 and not choices.fix_id and (probe or choices.title):
            raise BackpatchError("--probe and --title are for one fix. Add that patch by itself.")
        outcomes = []
        if patches:
            versions = [v for each in selection.specifiers for v in editor.select(each)]
            versions = versions or list(editor.draft.lock)
            if not versions:
                raise BackpatchError(
                    "No release is locked yet. Name the one that the patches were written against: "
                    f"--release {editor.name}==VERSION."
                )
            outcomes = import_patches(editor, patches, versions, choices)
            if clone:
                _record_upstream(editor.draft, repository, group_by_fix(patches, choices), outcomes)
            if len(versions) > 1:
                base = outcomes[0].release
                note(f"The newest release that fits is {base}. --release picks another.")
        fix_id = choices.fix_id or outcomes[0].fix
        if not patches:
            describe_fix(editor.draft, fix_id, choices)
        probe_file = attach_probe(editor.draft, fix_id, probe) if probe else None
        return Added(editor, outcomes, editor.draft.commit(dry_run=dry_run), fix_id, probe_file)


def _record_upstream(
    draft: SeriesDraft, repository: Repository, groups: Groups, outcomes: Sequence[FixOutcome]
) -> None:
    """A release whose tag holds a fix's commits has the fix, however its code has changed since."""
    tags = ReleaseTags(repository, draft.series)
    for outcome in outcomes:
        upstream = tags.holding(incoming.commit for incoming in groups[outcome.fix])
        fix = draft.series.fix(outcome.fix)
        patched = [Version(outcome.release), *filter(fix.variant, draft.lock)]
        if upstream.parts and not fix.upstream.parts and not any(v in upstream for v in patched):
            draft.text.set(draft.text.fix(fix.id), "upstream", range_edits.as_value(upstream))
