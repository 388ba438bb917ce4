"""A release's fixes as a folder of plain patches."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from .._util.journal import undo_interrupted
from .._util.transaction import current_bytes, write_all
from ..diff import Message, Patch, format_patch
from ..diff.formatting import format_commit
from ..distributions.archives import open_archive
from ..errors import BackpatchError, Finding
from ..planning.plan import FixState, Plan
from ..planning.shipped_files import stored_patch
from ..releases.release_plans import plan_release
from ..releases.selection import Release
from ..releases.stock_files import StockFiles
from ..tree import CopyKind, Overlay, Tree
from ..workspace import BugStatus
from ..workspace.bundles import bundle_files

BUNDLE_MESSAGE = Message("Add the files that the fixes bundle")
_MARK = "# Written by `backpatch export`"


@dataclass(frozen=True)
class Export:
    form: CopyKind
    patches: dict[str, bytes]  # by file name, in order
    left_out: tuple[str, ...]


def export_release(
    release: Release,
    stock_files: StockFiles,
    folder: Path,
    fix_ids: Collection[str] = (),
    form: CopyKind | None = None,
) -> Export:
    export = make_export(release, stock_files, release.fix_ids(fix_ids), form)
    if export.patches or (folder / "series").exists():
        write_export(release, export, folder)
    return export


def make_export(
    release: Release,
    stock_files: StockFiles,
    fix_ids: Collection[str] | None,
    form: CopyKind | None,
) -> Export:
    """Patches for that copy of the release. None is the sdist, if there is one."""
    has_sdist = not release.file and any(not file.is_wheel for file in release.locked_files)
    from_source = has_sdist and form is not CopyKind.WHEEL
    with open_archive(stock_files.stock(release, from_source=from_source).path) as (tree, found):
        plan = plan_release(release, stock_files, tree, found, fix_ids)
        if form not in (None, CopyKind.TAG, found):
            raise BackpatchError(f"There is no {form and form.value} of {release} to export for.")
        plan.require_clean()
        texts = _stored(plan, tree) if form is CopyKind.TAG else _regenerated(plan, tree)
        patches = {f"{n:04}-{name}.patch": text for n, (name, text) in enumerate(texts, 1)}
    left_out = [path for step in plan.applied if form is not CopyKind.TAG for path in step.left_out]
    return Export(form or found, patches, tuple(left_out))


def write_export(release: Release, export: Export, folder: Path) -> None:
    """Write the patches and quilt's `series`, in place of an earlier export's."""
    undo_interrupted(folder)
    listing = (current_bytes(folder / "series") or b"").decode(errors="replace")
    earlier = listing.splitlines() if listing.startswith(_MARK) else []
    ours = [path for path in folder.glob("*.patch") if path.name in earlier]
    if (listing and not earlier) or set(folder.glob("*.patch")) - set(ours):
        raise BackpatchError(f"{folder} holds other patches. Pick an empty folder with -o.")
    lines = [f"{_MARK} for the {export.form.value} of {release}.", *export.patches, ""]
    files: dict[Path, bytes | None] = dict.fromkeys(ours)
    files.update({folder / name: text for name, text in export.patches.items()})
    write_all({**files, folder / "series": "\n".join(lines).encode()}, folder)


def _regenerated(plan: Plan, tree: Tree) -> Iterator[tuple[str, bytes]]:
    """With this release's own line numbers, so that no tool has to search."""
    if plan.bundle:
        yield "bundle", format_patch(BUNDLE_MESSAGE, tree, plan.bundle)
    for step in plan.applied:
        message = replace(step.message, subject=step.message.subject or step.fix.title)
        yield step.fix.id, format_patch(message, tree, step.changes)
        tree = Overlay(tree, step.changes)


def _stored(plan: Plan, tree: Tree) -> Iterator[tuple[str, bytes]]:
    """The tag is not at hand, so its patches go out much as they are stored."""
    project, version = plan.project, plan.version
    in_tag = partial(project.series.path_in, CopyKind.TAG)
    files = {}
    # A fix that is only for files which are not published leaves the published copy unaffected.
    for step in (s for s in plan.steps if s.state is FixState.APPLIES or s.unreachable):
        if variant := step.fix.variant(version, CopyKind.TAG):
            unfit = [path for path in step.left_out if variant == step.variant and tree.read(path)]
            files[step.fix] = variant, unfit
        elif step.fix.bug_status(version, CopyKind.TAG) is BugStatus.AFFECTED:
            tag = project.series.tag_of(version)
            raise Finding(f"{step.fix.id} has no patch for the tag {tag}.")
    if bundle := bundle_files(project, version, list(files)):
        moved = {in_tag(path): file for path, file in bundle.items()}
        yield "bundle", format_patch(BUNDLE_MESSAGE, tree, moved)
    for fix, (variant, unfit) in files.items():
        if unfit or project.series.subdirectory:
            yield fix.id, _rewritten(stored_patch(project, variant), unfit, in_tag)
        else:
            yield fix.id, (project.patches_folder / variant.file).read_bytes()


def _rewritten(patch: Patch, without: Collection[str], move: Callable[[str], str]) -> bytes:
    patch = patch.relocated(lambda path: None if path in without else move(path))
    return b"".join(format_commit(commit) for commit in patch.commits if commit.files)
