"""Which projects a folder or an environment holds, and their versions. Nothing is imported."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from ..._util.folder_tree import FolderTree, prefix_of
from ..._util.interpreters import ask_python
from ..._util.text import decode_text
from ...distributions.naming import identity, version_or_none
from ...errors import BackpatchError
from ...tree import CopyKind
from ...workspace import Project, Series, Workspace
from .editable import how_to_patch, source_folder
from .records import Records

_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_ASK_PATHS = (
    "import json, sys, sysconfig;"
    "print(json.dumps([sysconfig.get_paths()['purelib']] + [p for p in sys.path if p]))"
)


@dataclass(frozen=True)
class Copy:
    """A release in a folder. Its paths start at `root`."""

    project: Project
    version: Version
    form: CopyKind
    root: Path
    dist_info: str | None = None


def is_clone(folder: Path) -> bool:
    bare = (folder / "HEAD").is_file() and (folder / "objects").is_dir()
    return bare or (folder / ".git").exists()


def site_packages(folder: Path) -> Path:
    """`folder`, or if it is a virtual or conda environment, its site-packages."""
    if (folder / "pyvenv.cfg").is_file() or (folder / "conda-meta").is_dir():
        found = {path.resolve() for path in folder.glob("lib/*/site-packages")}
        if len(found) == 1:
            return found.pop()
    return folder.resolve()


def installation_root(folder: Path) -> Path:
    """The site-packages whose RECORDs list files in `folder`, or else `folder`."""
    for parent in folder.parents:
        prefix = prefix_of(folder, parent)
        if os.access(parent, os.R_OK) and Records(parent, FolderTree(parent)).listing(prefix):
            return parent
    return folder


def _ask(python: str) -> list[Path]:
    return [Path(path).resolve() for path in ask_python(python, _ASK_PATHS)]


def search_path(python: str) -> list[Path]:
    """The folders that an interpreter imports from, in its order."""
    return [folder for folder in dict.fromkeys(_ask(python)[1:]) if folder.is_dir()]


def install_folder(python: str, name: str | None) -> Path:
    """Where an interpreter finds the named distribution or, with no name, installs new ones."""
    if name is None:
        return _ask(python)[0]
    for folder in search_path(python):
        if any(metadata_folders(folder, name)):
            return folder
    raise BackpatchError(f"{python} has no {name} installed.")


def copies_in_environment(
    python: str, workspace: Workspace, wanted: str | None = None
) -> list[Copy]:
    """The copy of each of the workspace's projects that an interpreter would import."""
    folders = search_path(python)
    projects, version = _choose(workspace, wanted)
    copies = []
    for project in projects:
        found = (_copy_in(folder, project, version) for folder in folders)
        if copy := next(filter(None, found), None):
            copies.append(copy)
    return copies


def find_copies(folder: Path, workspace: Workspace, wanted: str | None = None) -> list[Copy]:
    """The workspace's projects in `folder`. `wanted` is NAME, or NAME==VERSION if need be."""
    folder = site_packages(folder)
    projects, version = _choose(workspace, wanted)
    copies = []
    for project in projects:
        package = Path(project.series.package).parts
        roots = [folder]
        if package and folder.parts[-len(package) :] == package:
            roots.append(folder.parents[len(package) - 1])  # `folder` is the package itself
        if subdirectory := project.series.subdirectory:
            # A folder's patches start from the project's own top, wherever that is.
            roots.append(folder / subdirectory)
            project = replace(project, series=replace(project.series, subdirectory=""))
        found = (_copy_in(root, project, version) for root in roots)
        if copy := next(filter(None, found), None):
            copies.append(copy)
    return copies


def _choose(workspace: Workspace, wanted: str | None) -> tuple[list[Project], Version | None]:
    if wanted is None:
        return list(workspace.projects.values()), None
    name, pinned, text = wanted.partition("==")
    version = version_or_none(text)
    if pinned and version is None:
        raise BackpatchError(f"'{wanted}' names no version. Write {name}==1.2.3.")
    return [workspace.project(name.strip())], version


def _copy_in(root: Path, project: Project, given: Version | None) -> Copy | None:
    package = project.series.package
    places = (root / package, root / f"{package}.py", root / "src" / package)
    has_package = any(path.is_file() or _has_modules(path) for path in places if package)
    is_source = any((root / name).is_file() for name in _BUILD_FILES)
    installed = dict(metadata_folders(root, project.name))
    name, version = _identity(root / "PKG-INFO")
    if name == project.name:
        form = CopyKind.SDIST
    elif installed and (not is_source or any(p.suffix == ".dist-info" for p in installed)):
        form = CopyKind.WHEEL
        version = _installed_version(project.series, installed, given, has_package or not package)
    elif has_package and not (root / "__init__.py").exists():
        form = CopyKind.TAG if is_source else CopyKind.WHEEL
        version = _declared_version(root, package) or next(iter(installed.values()), None)
    else:
        return None
    if given and version and given.public != version.public and (name or installed):
        raise BackpatchError(f"{root} holds {project.name} {version}, not {given}.")
    if not (version := given or version):
        raise BackpatchError(
            f"Nothing in {root} says which release of {project.name} it is. "
            f"Say so with --project {project.name}==VERSION."
        )
    infos = [path for path in installed if path.suffix == ".dist-info" and form is CopyKind.WHEEL]
    info = max(infos, key=lambda path: installed[path] == version, default=None)
    return Copy(project, version, form, root, info.name if info else None)


def _has_modules(folder: Path) -> bool:
    """An uninstalled package may leave a folder of caches, and a clone may share its name."""
    is_project = any((folder / name).is_file() for name in _BUILD_FILES)
    if (folder / "__init__.py").is_file():
        return True
    return folder.is_dir() and not is_project and any(folder.rglob("*.py"))


def _installed_version(
    series: Series, installed: dict[Path, Version | None], given: Version | None, has_package: bool
) -> Version | None:
    first = next(iter(installed))
    if not has_package:
        advice = "Name the folder that has them, or choose another project with --project."
        if source := source_folder(first):
            advice = (
                f"It is an editable install: name {source} in its place. "
                f"{how_to_patch(source, series, installed[first])} patches it."
            )
        raise BackpatchError(f"{first} is there, and its package's files are not. {advice}")
    versions = set(installed.values())
    if len(versions) > 1 and given not in versions:
        listed = " and ".join(path.name for path in installed)
        raise BackpatchError(f"{first.parent} has both {listed}. Remove the one left over.")
    return given if given in versions else installed[first]


def metadata_folders(root: Path, name: str) -> Iterator[tuple[Path, Version | None]]:
    for path in sorted(root.glob("*-info")):
        parts = re.fullmatch(r"(.+?)(?:-(\d[^-]*)(?:-py.*)?)?\.(dist|egg)-info", path.name)
        if parts and canonicalize_name(parts[1]) == canonicalize_name(name):
            metadata = path / ("METADATA" if parts[3] == "dist" else "PKG-INFO")
            yield path, _identity(metadata)[1] or version_or_none(parts[2] or "")


def _identity(metadata: Path) -> tuple[str, Version | None]:
    return identity(metadata.read_bytes() if metadata.is_file() else b"")


def _declared_version(root: Path, package: str) -> Version | None:
    """The version that a tree without metadata states in one of the usual places."""
    assignment = r"""(?m)^(?:__version__|version|VERSION)\b[\w :=]*= *["']([^"']+)["']"""
    table = re.search(r"(?ms)^\[project\]\r?$(.*?)(?=^\[|\Z)", _text(root / "pyproject.toml"))
    texts = [table[1] if table else ""]
    for folder in (root / package, root / "src" / package):
        modules = ("_version.py", "_build_meta.py", "version.py", "__init__.py")
        texts += [_text(folder / name) for name in modules]
    stated = [_text(root / name) for name in ("version.txt", "VERSION")]
    stated += [found for text in texts for found in re.findall(assignment, text)]
    return next(filter(None, map(version_or_none, stated)), None)


def _text(path: Path) -> str:
    return decode_text(path.read_bytes(), "replace") if path.is_file() else ""
