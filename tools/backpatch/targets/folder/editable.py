"""Editable installs, whose files are not in site-packages."""

from __future__ import annotations

import json
from pathlib import Path
from shlex import quote
from urllib.parse import unquote, urlsplit

from packaging.version import Version

from ..._util.folder_tree import STATE_FOLDER
from ...workspace import Series


def source_folder(dist_info: Path) -> Path | None:
    """The folder that a distribution was installed from."""
    try:
        origin = json.loads((dist_info / "direct_url.json").read_bytes())
        url = urlsplit(origin["url"])
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None
    is_folder = url.scheme == "file" and "archive_info" not in origin
    return Path(unquote(url.path)) if is_folder else None


def _source_folders(site: Path) -> list[Path]:
    return list(filter(None, map(source_folder, sorted(site.glob("*.dist-info")))))


def patched_sources(site: Path) -> list[Path]:
    """The source folders of editable installs that have been patched."""
    roots = (root for folder in _source_folders(site) for root in (folder, folder / "src"))
    return [root for root in roots if (root / STATE_FOLDER).is_dir()]


def editable_source(site: Path, path: str) -> Path | None:
    """The source folder of the editable install that has the file."""
    for folder in _source_folders(site):
        if (folder / path).is_file() or (folder / "src" / path).is_file():
            return folder
    return None


def how_to_patch(folder: Path, series: Series, version: Version | None) -> str:
    """The command that puts the series into the files that an editable install runs."""
    if not series.layout and (folder / "src" / series.package).is_dir():
        folder /= "src"  # the series was made from a wheel alone
    in_clone = " --work-tree" if (folder / ".git").exists() else ""
    return f"`backpatch apply {quote(str(folder))}{in_clone} --project {series.project}=={version}`"
