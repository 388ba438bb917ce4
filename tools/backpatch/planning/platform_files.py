"""Files that only some platforms' wheels have."""

from __future__ import annotations

from collections.abc import Iterable

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from ..distributions.record import parse_record
from ..tree import CopyKind, Tree
from ..workspace import LockedFile, Project
from .shipped_files import stored_patch


def wheel_per_platform(files: Iterable[LockedFile]) -> list[LockedFile]:
    """The smallest wheel of each platform, smallest first."""
    wheels: dict[object, LockedFile] = {}
    for file in sorted(files, key=lambda file: file.size or 0):
        if file.is_wheel:
            tags = parse_wheel_filename(file.name)[3]
            wheels.setdefault(frozenset(tag.platform for tag in tags), file)
    return list(wheels.values())


def presumed_in_other_wheel(project: Project, version: Version, stock: Tree, path: str) -> bool:
    """For commands that download nothing: whether a missing file must be another platform's.

    That takes a wheel that never had it, and a patch for it that names this release. An open range
    such as ">=1" says nothing, since the file may have moved.
    """
    if len(wheel_per_platform(project.lock.get(version, ()))) < 2:
        return False
    records = [stock.read(name) for name in stock.paths() if name.endswith(".dist-info/RECORD")]
    if not records or any(record and path in parse_record(record.data) for record in records):
        return False
    variants = filter(None, (fix.variant(version) for fix in project.series.fixes))
    return any(
        project.series.path_in(CopyKind.WHEEL, changed) == path
        for variant in variants
        if variant.base == version or not variant.releases.is_open_ended
        for changed in stored_patch(project, variant).paths()
    )
