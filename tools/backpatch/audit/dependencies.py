"""Whether what is installed or pinned beside a copy meets the requirements that a fix brought."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from .._util.interpreters import ask_python
from ..diff import Patch
from ..errors import Finding
from ..planning.file_kinds import is_dist_info
from ..planning.requirement_edits import read_metadata_line
from ..planning.requires_dist import extra_of
from ..planning.shipped_files import ShippedFiles
from ..targets.folder.discovery import metadata_folders, search_path
from .subjects import AuditSubject

# The markers in which two interpreters on one machine differ.
_ASK_MARKERS = (
    "import json, platform, sys; print(json.dumps(dict("
    "python_version='%d.%d' % sys.version_info[:2], python_full_version=platform.python_version(),"
    "implementation_name=sys.implementation.name,"
    "platform_python_implementation=platform.python_implementation())))"
)


def unmet_requirements(subject: AuditSubject, patch: Patch) -> Iterator[tuple[str, str]]:
    """Each as pip takes it, with what is there instead. Only an interpreter must have them all."""
    for requirement in _added(subject, patch):
        extra, marker = extra_of(requirement), requirement.marker
        if marker and not marker.evaluate({**_markers(subject), "extra": extra}):
            continue
        requirement.marker = None
        if versions := _versions(subject, canonicalize_name(requirement.name)):
            if not any(requirement.specifier.contains(v, prereleases=True) for v in versions):
                yield str(requirement), f"{versions[0]} is there"
        elif subject.python and not extra:
            yield str(requirement), "that is not installed"


def _versions(subject: AuditSubject, name: str) -> list[Version]:
    """The one that Python would import, or those of a lock file's several environments."""
    folders = search_path(subject.python) if subject.python else [subject.location]
    installed = [v for folder in folders for _, v in metadata_folders(folder, name) if v]
    pinned = [pin.version for pin in subject.pinned_beside if pin.name == name and pin.version]
    return installed[:1] or pinned


def _markers(subject: AuditSubject) -> dict[str, str]:
    if subject.python:
        return dict(ask_python(subject.python, _ASK_MARKERS))
    name = subject.location.parent.name  # as in lib/python3.9/site-packages
    version = name.removeprefix("python").removesuffix("t")
    is_stated = name.startswith("python3.")
    return {"python_version": version, "python_full_version": version} if is_stated else {}


def _added(subject: AuditSubject, patch: Patch) -> Iterator[Requirement]:
    files = ShippedFiles(subject.project.series, subject.form, subject.tree)
    with suppress(Finding):  # a later fix has changed them again, or a build made them
        rest, metadata, _ = files.split_requirements(patch, subject.tree)
        for file in (metadata, *rest.files()):
            for hunk in file.hunks if file and is_dist_info(file.path) else ():
                for line in (line for line in hunk.new if line not in hunk.old):
                    yield from read_metadata_line(line.decode(errors="replace"))[0]
