"""A folder of patch files is a state to reach: what becomes of those that it no longer lists."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..._util.folder_tree import prefix_of
from ...diff import Patch
from .outcome import FolderChange, FolderOutcome
from .patches import Options, apply_patches
from .revisions import is_same_file, layer_source, source_of
from .session import Session
from .state import FolderLayer


def sync_patches(
    session: Session, folder: Path, patches: Sequence[Patch], options: Options
) -> list[FolderOutcome]:
    """Take every patch file off `folder`, and apply these. Only the difference is written."""
    old = session.patch_layers(prefix_of(folder, session.root))
    with session.without(old):
        outcomes = apply_patches(session, folder, patches, options)
    new = [layer for layer in session.layers if layer.digest]
    changes = {}
    for layer in new:
        if same := next((each for each in old if each.digest == layer.digest and each.whole), None):
            changes[layer.name] = FolderChange.ALREADY
            old.remove(same)
    for layer in (layer for layer in new if layer.name not in changes):
        if same := next((each for each in old if is_same_file(each, layer)), None):
            changes[layer.name] = FolderChange.UPDATED
            old.remove(same)
    if any(outcome.stuck for outcome in outcomes):
        old = []
    removed = [FolderOutcome(layer.name, FolderChange.REMOVED) for layer in old]
    return [*removed, *(replace(o, state=changes.get(o.name, o.state)) for o in outcomes)]


def no_longer_listed(
    layers: Iterable[FolderLayer], sources: Sequence[Path], patches: Sequence[Patch]
) -> Iterator[FolderLayer]:
    """The applied patches that came from one of these folders, which now lacks them."""
    folders = {(path.parent if path.name == "series" else path).resolve() for path in sources}
    # A quilt series may list a patch at any depth.
    with_series = {f for top in folders for f in (top, top / "patches") if (f / "series").is_file()}
    listed = set(map(source_of, patches))
    for layer in layers:
        source = layer_source(layer)
        above = list(Path(source).parents)
        is_ours = folders.intersection(above[:2]) or with_series.intersection(above)
        if source not in listed and is_ours:
            yield layer
