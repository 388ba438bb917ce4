"""A package index as plain files (PEP 503, 658 and 691), for any web server or a file: URL."""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote

from packaging.metadata import parse_email

from .._util import digests
from .._util.atomic import replacing, write_file
from .._util.leftovers import locked
from ..distributions.archives import WheelTree
from ..distributions.naming import SUFFIXES, parse_filename
from ..errors import BackpatchError

_API_VERSION = "1.1"
_META = {"api-version": _API_VERSION}
_GENERATOR = '<meta name="generator" content="backpatch">'


def publish_wheel(wheel: Path, index: Path) -> Path:
    """Add a wheel to the index in that folder, which may be new. Returns its path there."""
    folder = index / parse_filename(wheel.name)[0]
    index.mkdir(parents=True, exist_ok=True)
    with locked(index):
        for page in (index / "index.html", folder / "index.html"):
            if page.exists() and _GENERATOR.encode() not in page.read_bytes():
                raise BackpatchError(
                    f"{page} is not backpatch's, so it is left alone. Name another folder."
                )
        listed, target = _listed_files(folder), folder / wheel.name
        _refuse_replacing(wheel, target, listed)
        # Each page is written after what it links to, so that a killed run leaves no dead link.
        if not target.exists():
            with replacing(target) as copy, wheel.open("rb") as source:
                shutil.copyfileobj(source, copy)
        _write_project(folder, listed)
        _write_root(index)
    return target


def _listed_files(folder: Path) -> dict[str, dict[str, Any]]:
    page = folder / "index.json"
    try:
        files = json.loads(page.read_bytes())["files"] if page.exists() else []
        return {file["filename"]: file for file in files if file["hashes"]["sha256"]}
    except (ValueError, LookupError, TypeError):
        raise BackpatchError(f"{page} is damaged. Delete it, and it is written anew.") from None


def _refuse_replacing(wheel: Path, target: Path, listed: dict[str, dict[str, Any]]) -> None:
    """Lock files and caches hold a published file's hash, even once the file is deleted."""
    published = [digests.of_file(target)] if target.exists() else []
    published += [listed[wheel.name]["hashes"]["sha256"]] if wheel.name in listed else []
    if set(published) - {digests.of_file(wheel)}:
        raise BackpatchError(
            f"{target} was published with other contents, and is never replaced. Raise `revision` "
            "in series.toml, which gives the wheel a new name."
        )


def _write_project(folder: Path, listed: dict[str, dict[str, Any]]) -> None:
    paths = sorted(path for path in folder.iterdir() if path.name.endswith(SUFFIXES))
    versions = sorted({parse_filename(path.name)[1] for path in paths})
    files = [listed.get(path.name) or _describe(path) for path in paths]
    page = {"name": folder.name, "versions": list(map(str, versions)), "files": files}
    _write_pages(folder, f"Links for {folder.name}", map(_file_link, files), page)


def _write_root(index: Path) -> None:
    names = sorted(page.parent.name for page in index.glob("*/index.html"))
    links = (f'<a href="{quote(name)}/">{escape(name)}</a>' for name in names)
    _write_pages(index, "Simple index", links, {"projects": [{"name": name} for name in names]})


def _describe(path: Path) -> dict[str, Any]:
    """The file's entry. A wheel's metadata is put beside it, for resolvers to read alone."""
    entry: dict[str, Any] = {
        "filename": path.name,
        "url": quote(path.name),
        "hashes": {"sha256": digests.of_file(path)},
        "size": path.stat().st_size,
    }
    if path.suffix == ".whl":
        with WheelTree(path) as wheel:
            metadata = wheel.read(f"{wheel.dist_info}/METADATA")
        assert metadata  # a wheel without it does not open
        write_file(path.with_name(f"{path.name}.metadata"), metadata.data)
        entry["core-metadata"] = {"sha256": digests.of_bytes(metadata.data)}
        if python := parse_email(metadata.data)[0].get("requires_python"):
            entry["requires-python"] = python
    return entry


def _file_link(file: dict[str, Any]) -> str:
    attributes = {"href": f"{file['url']}#sha256={file['hashes']['sha256']}"}
    if "requires-python" in file:
        attributes["data-requires-python"] = file["requires-python"]
    if "core-metadata" in file:
        # The second is PEP 658's own name for it, which older installers look for.
        for name in ("data-core-metadata", "data-dist-info-metadata"):
            attributes[name] = f"sha256={file['core-metadata']['sha256']}"
    shown = " ".join(f'{name}="{escape(value)}"' for name, value in attributes.items())
    return f"<a {shown}>{escape(file['filename'])}</a>"


def _write_pages(folder: Path, title: str, links: Iterable[str], data: dict[str, Any]) -> None:
    lines: Sequence[str] = [
        "<!DOCTYPE html>",
        '<html><head><meta charset="utf-8">',
        f'<meta name="pypi:repository-version" content="{_API_VERSION}">',
        _GENERATOR,
        f"<title>{escape(title)}</title></head><body>",
        *(f"{link}<br>" for link in links),
        "</body></html>\n",
    ]
    write_file(folder / "index.json", json.dumps({"meta": _META, **data}, indent=2).encode())
    write_file(folder / "index.html", "\n".join(lines).encode())
