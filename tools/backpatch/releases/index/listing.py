"""Which files the configured indexes offer for a project."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from packaging.version import Version
from unearth import Link
from unearth.collector import IndexHTMLParser

from ...distributions.naming import SUFFIXES, is_patched, parse_filename
from ...errors import BackpatchError
from .connection import Connection, FetchError
from .transport import httpx

_JSON = "application/vnd.pypi.simple.v1+json"
_ACCEPT = f"{_JSON}, application/vnd.pypi.simple.v1+html; q=0.1, text/html; q=0.01"


@dataclass(frozen=True)
class IndexFile:
    name: str
    version: Version
    url: str = field(repr=False)
    sha256: str | None
    yanked: bool
    size: int | None = None
    shadowed: bool = False  # uv would stop at an earlier index
    uploaded: str = ""  # ISO 8601 in UTC, where the index says
    hashes: Mapping[str, list[str]] = field(default_factory=dict, hash=False)  # by algorithm
    project: str = ""


@dataclass(frozen=True)
class Listing:
    offers: tuple[IndexFile, ...]
    failures: tuple[str, ...]  # the sources that gave no answer, and why


def list_offers(connection: Connection, project: str) -> Listing:
    settings = connection.settings
    indexes = [*settings.project_indexes.get(project, ()), *settings.index_urls]
    sources = [(place, False) for place in settings.find_links] + [(url, True) for url in indexes]
    offers, failures, shadowed = [], [], False
    for source, is_index in sources:
        place = f"{source.rstrip('/')}/{project}/" if is_index else source
        try:
            files = list(filter(None, _files(connection, place, is_index=is_index)))
        except FetchError as error:
            # With several indexes, most don't have a given project.
            if error.status != 404:
                failures.append(str(error))
            continue
        found = [replace(file, shadowed=shadowed) for file in files if file.project == project]
        if source in settings.exclusive_indexes:
            shadowed = shadowed or not all(is_patched(file.version) for file in found)
        offers += found
    return Listing(tuple(offers), tuple(failures))


def _index_file(link: Link, yanked: bool = False, **stated: Any) -> IndexFile | None:
    """None unless the link is to a wheel or an sdist."""
    try:
        project, version = parse_filename(link.filename)
    except BackpatchError:
        return None
    url, hashes = link.url_without_fragment, link.hash_option or {}
    sha256 = hashes.get("sha256", [""])[0].lower() or None
    return IndexFile(
        link.filename, version, url, sha256, yanked, hashes=hashes, project=project, **stated
    )


def _files(connection: Connection, place: str, *, is_index: bool) -> Iterator[IndexFile | None]:
    link = Link(place) if "://" in place else Link.from_path(Path(place).absolute())
    if link.is_file and link.file_path.is_dir():
        folder = link.file_path
        for path in [folder / "index.html"] if is_index else sorted(folder.iterdir()):
            if path.suffix in (".html", ".htm"):
                yield from _page_files(connection, Link.from_path(path))
            else:
                yield _index_file(Link.from_path(path))
    elif not connection.is_secure(link):
        raise FetchError(place, "not HTTPS, and not in pip's trusted-host setting")
    elif link.filename.endswith(SUFFIXES) and not is_index:
        yield _index_file(link)
    else:
        yield from _page_files(connection, link)


def _page_files(connection: Connection, link: Link) -> list[IndexFile | None]:
    def attempt() -> list[IndexFile | None]:
        with connection.open(link.url, {"Accept": _ACCEPT}) as response:
            response.read()
        is_json = response.headers.get("Content-Type", "").lower().startswith(_JSON)
        try:
            return list((_from_json if is_json else _from_html)(response))
        except (ValueError, AttributeError, TypeError, KeyError) as error:
            raise FetchError(link.url, f"not an index page ({error})") from None

    return connection.retrying(attempt)


# unearth's own readers drop a file's size, and a data-yanked that has no value.
def _from_json(page: httpx.Response) -> Iterator[IndexFile | None]:
    for file in page.json()["files"]:
        link = Link(urljoin(str(page.url), file["url"]), hashes=file.get("hashes"))
        size, uploaded = int(file.get("size") or 0) or None, str(file.get("upload-time") or "")
        yield _index_file(link, bool(file.get("yanked")), size=size, uploaded=uploaded)


def _from_html(page: httpx.Response) -> Iterator[IndexFile | None]:
    parser = IndexHTMLParser()
    parser.feed(page.text)
    base = urljoin(str(page.url), parser.base_url)
    has_form = re.search(r"""(?i)<form\b|type=["']?password""", page.text)
    if has_form and not any(suffix in page.text for suffix in SUFFIXES):
        raise ValueError("it is a login page")
    for anchor in parser.anchors:
        if href := anchor.get("href"):
            yield _index_file(Link(urljoin(base, href)), "data-yanked" in anchor)
