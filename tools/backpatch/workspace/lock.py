"""lock.toml: each supported release's files, by name and SHA-256."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from ..distributions.naming import parse_filename
from ..errors import BackpatchError
from .fields import Table

FORMAT = 1


@dataclass(frozen=True)
class LockedFile:
    name: str
    sha256: str
    size: int | None = None

    @property
    def is_wheel(self) -> bool:
        return self.name.endswith(".whl")


# In version order.
Lock = Mapping[Version, tuple[LockedFile, ...]]


def read_lock(path: Path, project: str, problems: list[str], text: str | None = None) -> Lock:
    """The lock at `path`. A project with no lock file has no release locked yet."""
    table = Table.load(path, FORMAT, problems, text) if text or path.exists() else None
    if table is None:
        return {}
    named = table.text("project", required=True)
    if named and canonicalize_name(named) != project:
        table.problem(f"'project' is {named!r}, in the folder of {project!r}")
    lock = {}
    for release in table.tables("release", "version"):
        version = release.version("version", required=True)
        files = tuple(_file(file, project, version) for file in release.tables("file", "name"))
        if not files:
            release.problem("has no [[release.file]]")
        if version in lock:
            release.problem("is locked twice")
        if version:
            lock[version] = files
    table.finish()
    return dict(sorted(lock.items()))


def format_lock(project: str, lock: Lock) -> str:
    import tomlkit

    releases = [
        {"version": str(version), "file": [_as_table(file) for file in files]}
        for version, files in sorted(lock.items())
    ]
    document = {"format": FORMAT, "project": project, **({"release": releases} if lock else {})}
    return "# Written by `backpatch lock`.\n" + tomlkit.dumps(document)


def _as_table(file: LockedFile) -> dict[str, object]:
    return {key: value for key, value in vars(file).items() if value is not None}


def _file(table: Table, project: str, version: Version | None) -> LockedFile:
    file = LockedFile(
        table.text("name", required=True), table.text("sha256", required=True), table.number("size")
    )
    if file.sha256 and not re.fullmatch("[0-9a-f]{64}", file.sha256):
        table.problem("'sha256' must be 64 lower-case hexadecimal digits")
    try:
        if file.name and version and parse_filename(file.name) != (project, version):
            table.problem(f"is not a file of {project} {version}")
    except BackpatchError as error:
        table.problem(str(error))
    return file
