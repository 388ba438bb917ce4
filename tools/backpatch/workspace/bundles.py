"""The files that a bundle adds to a patched build."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from importlib.util import find_spec
from pathlib import Path

from packaging.version import Version

from ..errors import BackpatchError
from ..tree import File
from .project import Project
from .series import Bundle, Fix


def source_files(folder: Path) -> Iterator[tuple[str, Path]]:
    """(relative path, file) in a fixed order, without bytecode or hidden files."""
    for name in sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*")):
        hidden = any(part.startswith(".") or part == "__pycache__" for part in name.split("/"))
        if not hidden and (folder / name).is_file():
            yield name, folder / name


def bundle_origin(project: Project, bundle: Bundle) -> Path:
    """The folder or package that the bundle is taken from. A package is found, not imported."""
    if bundle.folder:
        return project.patches_folder / bundle.folder
    spec = find_spec(bundle.package)
    if spec is None or not spec.submodule_search_locations:
        raise BackpatchError(
            f"{project.series_file}: bundle {bundle.name}: the package '{bundle.package}' is not "
            "installed. Install it beside backpatch."
        )
    return Path(next(iter(spec.submodule_search_locations)))


def bundle_files(project: Project, version: Version, fixes: Sequence[Fix]) -> dict[str, File]:
    """Everything that `fixes` bundle, by source path."""
    files = {}
    for bundle in project.series.bundles_of(fixes):
        folder = bundle_origin(project, bundle) / bundle.subfolder
        # No run bits: they depend on how backpatch was installed, and wheels must not.
        found = {
            f"{bundle.into}/{name}": File(path.read_bytes())
            for name, path in source_files(folder)
            if any(fnmatchcase(name, pattern) for pattern in bundle.include)
        }
        if not found:
            raise BackpatchError(
                f"{project.series_file}: bundle {bundle.name}: no file in {folder} matches "
                f"{', '.join(bundle.include)}."
            )
        files.update(found)
        if bundle.manifest:
            files[f"{bundle.into}/{bundle.manifest}"] = _manifest(project, version, fixes)
    return files


def _manifest(project: Project, version: Version, fixes: Sequence[Fix]) -> File:
    manifest = {
        "project": project.name,
        "release": version.public,
        "revision": project.series.revision,
        "fixes": [fix.id for fix in fixes],
    }
    return File(json.dumps(manifest, indent=2).encode() + b"\n")
