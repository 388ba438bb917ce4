"""Take layers off a folder."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from packaging.utils import canonicalize_name

from ..._util.folder_tree import STATE_FOLDER, prefix_of
from ...distributions.provenance import SBOM_PATH
from .outcome import FolderChange, FolderOutcome
from .session import Session
from .state import FolderLayer


def state_roots(folder: Path) -> Iterator[tuple[Path, str]]:
    """Where `apply` may have kept state for `folder`, and the folder's path from there."""
    # The folder itself always counts: a run that has not made its state yet may hold its lock.
    yield folder, ""
    if not (folder / STATE_FOLDER).exists():
        for root in folder.parents:
            if (root / STATE_FOLDER).is_dir():
                yield root, prefix_of(folder, root)
                return


def revert(session: Session, prefix: str, project: str | None, force: bool) -> list[FolderOutcome]:
    """Take off each layer that has files under `prefix` and, if one is named, in `project`."""
    layers = [layer for layer in session.layers if layer.has_files_under(prefix)]
    if project is not None:
        name = canonicalize_name(project.partition("==")[0].strip())  # as `apply` takes it
        layers = [layer for layer in layers if name in _projects(layer)]
    with session.without(layers, force):
        return [
            FolderOutcome(name, FolderChange.REVERTED, release=layer.name if layer.project else "")
            for layer in reversed(layers)
            for name in layer.fixes[::-1] or [layer.name]
        ]


def _projects(layer: FolderLayer) -> set[str]:
    owners = (change.record.partition("-")[0] for change in layer.files.values())
    return {layer.project, *map(canonicalize_name, owners)}


def built_wheels(folder: Path) -> list[str]:
    """NAME-VERSION of what was installed from a patched wheel, and so has no stock files here."""
    infos = (path.parents[1] for path in sorted(folder.glob(f"*.dist-info/{SBOM_PATH}")))
    return [info.stem for info in infos]
