"""A workspace: `patches/<project>/` and `release_matrix/<project>/` for each project."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from .._util.journal import undo_interrupted
from ..errors import BackpatchError
from .lock import Lock, LockedFile
from .project import Project, load_project
from .ranges import Range
from .series import BugStatus, Fix, PatchFile, Series

__all__ = [
    "BugStatus",
    "Fix",
    "Lock",
    "LockedFile",
    "PatchFile",
    "Project",
    "Range",
    "Series",
    "Workspace",
    "builtin_root",
    "find_root",
    "load_workspace",
]


@dataclass(frozen=True)
class Workspace:
    root: Path
    projects: Mapping[str, Project]

    def project(self, name: str) -> Project:
        try:
            return self.projects[canonicalize_name(name)]
        except KeyError:
            builtin = self.root == builtin_root()
            where = "The built-in workspace" if builtin else f"The workspace {self.root}"
            raise BackpatchError(
                f"{where} has no series for '{name}', only for {', '.join(self.projects)}. "
                f"Pick another with -C DIR, or start one with `backpatch init {name}`."
            ) from None


def builtin_root() -> Path:
    """The workspace that ships with backpatch; in an editable install, the checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / "builtin" if (package / "builtin").is_dir() else package.parents[1]


def find_root(start: Path) -> Path | None:
    """The workspace that `start` is in."""
    return next((folder for folder in (start, *start.parents) if _project_names(folder)), None)


def load_workspace(root: Path | None = None) -> Workspace:
    """The workspace at `root`, else the current folder's, else the built-in one."""
    root = root or find_root(Path.cwd()) or builtin_root()
    undo_interrupted(root)
    names = _project_names(root)
    if not names:
        raise BackpatchError(
            f"{root} is not a workspace: it has no patches/<project>/series.toml. "
            "Start one with `backpatch init PROJECT`."
        )
    problems: list[str] = []
    projects = [load_project(root, name, problems) for name in names]
    if problems:
        count = "a problem" if len(problems) == 1 else f"{len(problems)} problems"
        raise BackpatchError("\n  ".join([f"The workspace has {count}:", *problems]))
    return Workspace(root, {project.name: project for project in projects if project})


def _project_names(root: Path) -> list[str]:
    """A lock counts too, so that a lost or unreadable series is an error and not passed over."""
    files = (*root.glob("patches/*/series.toml"), *root.glob("release_matrix/*/lock.toml"))
    return sorted({path.parent.name for path in files})
