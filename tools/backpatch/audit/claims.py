"""What a copy's own records say was done to it. An audit checks each claim against the bytes."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from packaging.version import Version

from .._util import digests
from ..distributions.provenance import COMPILED_IN, read_provenance
from ..distributions.record import Record, parse_record, record_entry
from ..planning.file_kinds import is_binary, is_wheel_data
from ..targets.folder.session import Inspection
from ..tree import CopyKind, Tree
from ..workspace import Project

_NOTHING_APPLIED = Inspection((), (), interrupted=False)


@dataclass(frozen=True)
class Manifest:
    """A bundle's own label. It has no digests, so it never vouches for a file."""

    release: Version
    revision: int
    fixes: tuple[str, ...]


@dataclass(frozen=True)
class Claim:
    """That a wheel's build, or `backpatch apply`, put one fix in."""

    revision: int
    paths: tuple[str, ...]
    whole: bool = True  # False if some of the files written with it have since gone
    compiled: bool = False


@dataclass(frozen=True)
class Claims:
    fixes: Mapping[str, Claim]
    digests: Mapping[str, str | None]  # path -> the SHA-256 last written. None: deleted
    overlaid: Mapping[str, str]  # path -> the `--patch` file that last changed it
    record: Record  # the installer's or the wheel's RECORD
    manifest: Manifest | None
    built_from: str  # the stock file's name, if backpatch built the wheel
    applied: bool  # `backpatch apply` patched the folder, and can revert it
    interrupted: bool

    def edited(self, tree: Tree, claim: Claim) -> list[str]:
        """The files behind a claim that are no longer as backpatch left them."""
        changed = [path for path in claim.paths if _digest(tree, path) != self.digests[path]]
        if claim.compiled:
            changed += self.unlike_record(tree, filter(is_binary, self.record))
        return changed

    def unlike_record(self, tree: Tree, paths: Iterable[str]) -> list[str]:
        """Those of `paths` that RECORD lists with other contents."""
        listed = (p for p in paths if self.record.get(p, ("", ""))[0].startswith("sha256="))
        files = ((path, tree.read(path)) for path in listed)
        return [p for p, f in files if f is None or record_entry(f.data)[0] != self.record[p][0]]


def read_claims(
    project: Project,
    tree: Tree,
    form: CopyKind,
    dist_info: str | None,
    folder: Inspection = _NOTHING_APPLIED,
) -> Claims:
    fixes, overlaid = {}, {}
    written: dict[str, str | None] = {}
    provenance = read_provenance(tree, dist_info) if dist_info else None
    if provenance:
        written.update(provenance.files)
        for fix_id, paths in provenance.fixes.items():
            shipped = tuple(
                path for path in paths if not (path.startswith(COMPILED_IN) or is_wheel_data(path))
            )
            fixes[fix_id] = Claim(
                provenance.revision, shipped, compiled=fix_id in provenance.compiled
            )
    for layer in folder.layers:
        written.update({p: c.after.removesuffix("+x") or None for p, c in layer.files.items()})
        if not layer.project:
            overlaid.update(dict.fromkeys(layer.files, layer.name))
        elif layer.project == project.name:
            claim = Claim(layer.revision, tuple(layer.files), layer.whole)
            fixes.update(dict.fromkeys(layer.fixes, claim))
    record = tree.read(f"{dist_info}/RECORD") if dist_info else None
    return Claims(
        fixes,
        written,
        overlaid,
        record=parse_record(record.data) if record else {},
        manifest=read_manifest(project, tree, form),
        built_from=provenance.stock_name if provenance else "",
        applied=any(layer.project == project.name for layer in folder.layers),
        interrupted=folder.interrupted,
    )


def manifest_paths(project: Project, form: CopyKind) -> list[str]:
    series = project.series
    return [series.path_in(form, f"{b.into}/{b.manifest}") for b in series.bundles if b.manifest]


def read_manifest(project: Project, tree: Tree, form: CopyKind) -> Manifest | None:
    for file in filter(None, map(tree.read, manifest_paths(project, form))):
        try:
            label = json.loads(file.data)
            return Manifest(Version(label["release"]), label["revision"], tuple(label["fixes"]))
        except (ValueError, LookupError, TypeError):
            continue  # only a label: the files that matter are checked without it
    return None


def _digest(tree: Tree, path: str) -> str | None:
    file = tree.read(path)
    return digests.of_bytes(file.data) if file else None
