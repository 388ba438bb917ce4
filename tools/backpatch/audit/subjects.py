"""What is audited: a project's copy in an environment, a folder, a wheel or an sdist."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from .._util import digests
from .._util.folder_tree import FolderTree
from ..distributions.archives import WheelTree, open_archive
from ..distributions.naming import SUFFIXES, parse_filename
from ..errors import BackpatchError
from ..lockfiles import Pin
from ..targets.folder.discovery import Copy, copies_in_environment, find_copies, is_clone
from ..targets.folder.records import distribution_files
from ..targets.folder.session import inspect_folder
from ..tree import CopyKind, File, Tree
from ..workspace import Project, Workspace
from .claims import Claims, read_claims, read_manifest


@dataclass(frozen=True)
class AuditSubject:
    project: Project
    version: Version
    form: CopyKind
    location: Path
    tree: Tree
    claims: Claims
    pinned: bool = False  # the files do not state the version, so commands must
    python: str | None = None  # the interpreter that imports it, if that is what was audited
    pinned_beside: Sequence[Pin] = ()  # all of the lock file that pins it

    @cached_property
    def is_locked_file(self) -> bool:
        """Whether it is one of the release's published files, byte for byte."""
        files = self.project.lock.get(self.version, ())
        hashes = [file.sha256 for file in files if file.name == self.location.name]
        return bool(hashes) and self.location.is_file() and digests.of_file(self.location) in hashes


@dataclass(frozen=True)
class _ImportedTree:
    """A folder as Python sees it. Links are followed, as some installers link every file."""

    root: Path

    def read(self, path: str) -> File | None:
        return File((self.root / path).read_bytes()) if (self.root / path).is_file() else None

    def paths(self) -> Iterable[str]:
        return FolderTree(self.root).paths()


@contextmanager
def open_subjects(
    workspace: Workspace, target: Path | None, python: str, wanted: str | None = None
) -> Iterator[list[AuditSubject]]:
    """The projects in `target`, or with none, in `python`'s environment. There is at least one."""
    if target and not target.is_dir():
        if not target.name.endswith(SUFFIXES):
            raise BackpatchError(
                f"{target} is not a folder, a wheel or an sdist. For an interpreter, use --python."
            )
        with open_archive(target) as (tree, form):
            yield [_in_archive(workspace, target, tree, form, wanted)]
        return
    pinned = "==" in (wanted or "")
    if target:
        try:
            copies = find_copies(target, workspace, wanted)
        except BackpatchError:
            if pinned or not (release := _checked_out_release(workspace, target)):
                raise
            copies, pinned = find_copies(target, workspace, release), True
    else:
        copies = copies_in_environment(python, workspace, wanted)
    if not copies:
        raise BackpatchError(
            f"{target or python} has no {wanted or ' or '.join(workspace.projects)}, so nothing "
            "was audited. Name an interpreter with --python, a site-packages, a source tree or a "
            "wheel. For another project, pick its workspace with -C."
        )
    yield [_in_folder(copy, pinned, None if target else python) for copy in copies]


def _in_archive(
    workspace: Workspace, path: Path, tree: Tree, form: CopyKind, wanted: str | None
) -> AuditSubject:
    name, version = parse_filename(path.name)
    project = workspace.project(name)
    if wanted and canonicalize_name(wanted.partition("==")[0]) != name:
        raise BackpatchError(f"{path} is a file of {name}, not of {wanted}.")
    dist_info = tree.dist_info if isinstance(tree, WheelTree) else None
    return AuditSubject(
        project, version, form, path, tree, read_claims(project, tree, form, dist_info)
    )


def _in_folder(copy: Copy, pinned: bool, python: str | None) -> AuditSubject:
    tree = distribution_files(_ImportedTree(copy.root), copy.dist_info, copy.project.series.package)
    claims = read_claims(copy.project, tree, copy.form, copy.dist_info, inspect_folder(copy.root))
    return AuditSubject(
        copy.project, copy.version, copy.form, copy.root, tree, claims, pinned, python
    )


def _checked_out_release(workspace: Workspace, folder: Path) -> str | None:
    """NAME==VERSION for a source tree that takes its version from git, and so states none."""
    for project in workspace.projects.values():
        if manifest := read_manifest(project, _ImportedTree(folder), CopyKind.TAG):
            return f"{project.name}=={manifest.release}"
    if not is_clone(folder):
        return None
    from ..targets.branches.bases import find_project, release_at_head
    from ..targets.branches.repository import Repository

    with Repository(folder) as repository:
        project = find_project(repository, workspace)
        version = release_at_head(repository, project)
    return f"{project.name}=={version}" if version else None
