"""Recording which patch file serves which release."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from itertools import chain, count
from pathlib import PurePosixPath

from packaging.version import Version

from ..diff import Patch
from ..errors import BackpatchError
from ..planning.shipped_files import parse_stored
from ..tree import CopyKind
from ..workspace import Fix, PatchFile, Range
from . import range_edits
from .draft import SeriesDraft
from .editor import SeriesEditor
from .stack import FixStack, StackedFix, stack_of


def usable_variants(fix: Fix, version: Version) -> list[PatchFile]:
    """The variants that could be widened to this release, its own first."""
    own, only = fix.variant(version), _only(fix, version)
    others = [variant for variant in fix.variants if variant.only == only and variant != own]
    return [own, *others] if own else others


def widen(
    draft: SeriesDraft, fix_id: str, variant: PatchFile, versions: Collection[Version]
) -> None:
    """Have `variant` serve these releases too."""
    if new := [version for version in versions if version not in variant.releases]:
        for version in new:
            narrow(draft, fix_id, version)
        _extend(draft, fix_id, variant, Range(tuple(_pin(draft, fix_id, v) for v in new)))


def narrow(draft: SeriesDraft, fix_id: str, version: Version) -> None:
    """Take the release away from the variant that serves its published files."""
    variants, blocks = draft.series.fix(fix_id).variants, draft.text.tables(fix_id, "patch")
    for variant, block in zip(variants, blocks):
        if variant.fits(version, CopyKind.WHEEL):
            rest = range_edits.without(variant.releases, version, draft.lock)
            if rest.parts:
                draft.text.set(block, "releases", rest)
            else:
                draft.text.remove(block)


def record(draft: SeriesDraft, fix_id: str, stack: FixStack, layer: StackedFix) -> str:
    """Store `layer` for the release, in a variant with the same result if there is one."""
    for variant in usable_variants(draft.series.fix(fix_id), stack.version):
        same = stack.layer_of(draft.patch(variant))
        if same and same.changes == layer.changes:
            widen(draft, fix_id, variant, [stack.version])
            return variant.file
    return write_variant(draft, fix_id, stack.version, checked_patch(stack, layer))


def checked_patch(stack: FixStack, layer: StackedFix) -> bytes:
    """The layer as a patch file, once it is seen to give the layer back."""
    data = layer.as_patch()
    again = stack.attempt(parse_stored(data, layer.message.subject))
    if again.changes != layer.changes:
        raise BackpatchError(
            f"'{layer.message.subject}' does not read back as it was written. If its message "
            "quotes a diff, take that out."
        )
    return data


def write_variant(
    draft: SeriesDraft, fix_id: str, version: Version, data: bytes, also: Collection[Version] = ()
) -> str:
    """Give the release a patch file of its own, which serves the releases in `also` too."""
    fix = draft.series.fix(fix_id)
    own = fix.variant(version)
    is_alone = own and own.releases == Range((_pin(draft, fix_id, version),))
    if own and is_alone and rewrite(draft, fix_id, version, data):
        return own.file
    for each in (version, *also):
        narrow(draft, fix_id, each)
    if own and own.base in (version, *also):
        _move_base(draft, fix_id, own)
    folder = PurePosixPath(fix.variants[0].file).parent.as_posix() if fix.variants else "."
    file = _free_name(draft, fix_id if folder == "." else folder, version)
    draft.files[draft.path_of(file)] = data
    values = {
        "file": file,
        "releases": _pin(draft, fix_id, version),
        "base": str(version),
        "only": _only(fix, version) or None,
    }
    older = [v for v in draft.series.fix(fix_id).variants if not v.base or v.base < version]
    draft.text.add_patch(fix_id, values, len(older))
    widen(draft, fix_id, draft.series.fix(fix_id).variants[len(older)], also)
    return file


def rewrite(draft: SeriesDraft, fix_id: str, version: Version, data: bytes) -> bool:
    """Replace the file of the release's variant, unless another table names it too."""
    fix = draft.series.fix(fix_id)
    own = fix.variant(version)
    if own is None or _is_shared(draft, own.file):
        return False
    draft.files[draft.path_of(own.file)] = data
    block = draft.text.tables(fix_id, "patch")[fix.variants.index(own)]
    draft.text.set(block, "base", str(version))
    return True


def fold_identical(editor: SeriesEditor, fix_id: str) -> list[tuple[str, str]]:
    """Make one of variants that differ only in line numbers. Returns (gone, kept) files."""
    draft, folded = editor.draft, []
    firsts: dict[object, str] = {}
    for variant in draft.series.fix(fix_id).variants:
        file = firsts.setdefault((variant.only, _essence(draft.patch(variant))), variant.file)
        fix = draft.series.fix(fix_id)
        kept = next(v for v in fix.variants if (v.file, v.only) == (file, variant.only))
        if file != variant.file and _serves_as_well(editor, fix, kept, variant):
            draft.text.remove(draft.text.tables(fix_id, "patch")[fix.variants.index(variant)])
            _extend(draft, fix_id, kept, variant.releases)
            folded.append((variant.file, file))
    return folded


def _move_base(draft: SeriesDraft, fix_id: str, old: PatchFile) -> None:
    """A patch that has lost its base takes its first release as that, and as its name."""
    for variant, block in zip(
        draft.series.fix(fix_id).variants, draft.text.tables(fix_id, "patch")
    ):
        served = [version for version in draft.lock if version in variant.releases]
        if served and replace(variant, releases=old.releases) == old:
            draft.text.set(block, "base", str(min(served)))
            folder, _, name = old.file.rpartition("/")
            if folder and name == f"{old.base}.patch" and not _is_shared(draft, old.file):
                file, path = _free_name(draft, folder, min(served)), draft.path_of(old.file)
                draft.files.update({draft.path_of(file): draft.read(path), path: None})
                draft.text.set(block, "file", file)


def _free_name(draft: SeriesDraft, folder: str, version: Version) -> str:
    stems = chain([f"{folder}/{version}"], (f"{folder}/{version}-{n}" for n in count(2)))
    names = (f"{stem}.patch" for stem in stems)
    return next(name for name in names if draft.read(draft.path_of(name)) is None)


def _is_shared(draft: SeriesDraft, file: str) -> bool:
    return sum(each.file == file for fix in draft.series.fixes for each in fix.variants) > 1


def _extend(draft: SeriesDraft, fix_id: str, variant: PatchFile, more: Range) -> None:
    variants = draft.series.fix(fix_id).variants
    rivals = [
        other.releases
        for other in variants
        if other != variant and {other.only, variant.only} != {"tag", "published"}
    ]
    releases = range_edits.united(variant.releases, more, draft.lock, rivals)
    block = draft.text.tables(fix_id, "patch")[variants.index(variant)]
    draft.text.set(block, "releases", releases)


def _pin(draft: SeriesDraft, fix_id: str, version: Version) -> str:
    """`==1.0` takes in 1.0+cu129 and 1.0+cpu, unless one of them has a patch of its own."""
    fix = draft.series.fix(fix_id)
    others = [
        other for other in range_edits.builds_beside(version, draft.lock) if fix.variant(other)
    ]
    if version.local and others:
        return f"=={version}"
    return ",".join([f"=={version.public}", *(f"!={other}" for other in others)])


def _only(fix: Fix, version: Version) -> str:
    tag_differs = any(v.only == "tag" and version in v.releases for v in fix.variants)
    own = fix.variant(version)
    return "published" if tag_differs or (own and own.only) else ""


def _essence(patch: Patch) -> object:
    messages = tuple((commit.message.subject, commit.message.body) for commit in patch.commits)
    return messages, tuple(
        (f.paths(), f.executable, f.binary, tuple(hunk.lines for hunk in f.hunks))
        for f in patch.files()
    )


def _serves_as_well(editor: SeriesEditor, fix: Fix, kept: PatchFile, gone: PatchFile) -> bool:
    """Where the same lines occur twice, the line numbers do matter."""
    fixes = editor.draft.series.fixes
    for version in (version for version in editor.draft.lock if version in gone.releases):
        stack = stack_of(editor, version, fixes[: fixes.index(fix)])
        first, second = (stack.layer_of(editor.draft.patch(each)) for each in (kept, gone))
        if not (first and second and first.changes == second.changes):
            return False
    return True
