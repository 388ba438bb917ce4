"""A new project in a workspace."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from .._util.journal import undo_interrupted
from .._util.text import read_text
from ..errors import BackpatchError
from ..releases.stock_files import StockFiles
from ..workspace import Project, builtin_root, load_workspace
from ..workspace.bundles import source_files
from ..workspace.series_file import FORMAT
from .draft import SeriesDraft
from .editor import SeriesEditor, SeriesUpdate

_TEMPLATE = """\
format = {format}
project = "{name}"
revision = 1
tag = "v{{version}}"  # how its git tags are named, for `backpatch apply` on a clone
"""


def init_series(
    root: Path, wanted: Requirement, stock_files: StockFiles, *, builtin: bool = False
) -> SeriesUpdate:
    name = canonicalize_name(wanted.name)
    draft = start_project(root, name, wanted.specifier, with_fixes=builtin)
    with closing(SeriesEditor(draft, stock_files)) as editor:
        if wanted.specifier and not draft.lock:
            editor.lock(wanted.specifier)
        return SeriesUpdate(draft, [], draft.commit(), list(draft.lock))


def builtin_project(name: str) -> Project | None:
    if not (builtin_root() / "patches" / name / "series.toml").is_file():
        return None
    return load_workspace(builtin_root()).project(name)


def start_project(
    root: Path, name: str, specifier: SpecifierSet, *, with_fixes: bool
) -> SeriesDraft:
    """A draft with no fix, or with the built-in ones and those of their releases that match."""
    undo_interrupted(root)
    patches, matrix = root / "patches" / name, root / "release_matrix" / name
    for path in (patches / "series.toml", matrix / "lock.toml"):
        if path.exists():
            raise BackpatchError(f"{path} exists. Add to it with `backpatch add` or `lock`.")
    ours = builtin_project(name)
    if with_fixes and ours is None:
        known = ", ".join(load_workspace(builtin_root()).projects)
        raise BackpatchError(f"There is no built-in series for {name}, only for {known}.")
    text = read_text(ours.series_file) if ours else _TEMPLATE.format(format=FORMAT, name=name)
    draft = SeriesDraft.start(patches, matrix, text)
    if ours and with_fixes:
        _copy_files(draft, ours)
        matching = specifier.filter(ours.lock, prereleases=True)
        draft.lock = {version: ours.lock[version] for version in matching}
    elif ours:
        # What is known of the project's layout and build holds for anyone's fixes.
        draft.text.remove_all("fix")
        draft.text.remove_all("bundle")
        draft.text.set(draft.text.top, "revision", 1)
    return draft


def _copy_files(draft: SeriesDraft, ours: Project) -> None:
    new = draft.project
    folders = {ours.patches_folder: new.patches_folder, ours.matrix_folder: new.matrix_folder}
    for origin, target in folders.items():
        for name, path in source_files(origin):
            if path not in (ours.series_file, ours.lock_file):
                if (target / name).exists():
                    raise BackpatchError(f"{target / name} is in the way. Move it, and run again.")
                draft.files[target / name] = path.read_bytes()
