"""Which files the configured indexes offer for a project."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import Version
from unearth import Link
from unearth.collector import IndexPage, is_secure_origin, parse_html_page, parse_json_response

from ...distributions.filenames import SUFFIXES, parse_filename
from ...errors import BackpatchError
from .connection import Connection, FetchError

_JSON = "application/vnd.pypi.simple.v1+json"
_ACCEPT = f"{_JSON}, application/vnd.pypi.simple.v1+html; q=0.1, text/html; q=0.01"


@dataclass(frozen=True)
class IndexFile:
    name: str
    version: Version
    url: str = field(repr=False)
    sha256: str | None
    yanked: bool


@dataclass(frozen=True)
class Listing:
    offers: tuple[IndexFile, ...]
    failures: tuple[str, ...]  # the sources that gave no answer, and why


def list_offers(connection: Connection, project: str) -> Listing:
    settings = connection.settings
    places = [*settings.find_links, *(f"{u.rstrip('/')}/{project}/" for u in settings.index_urls)]
    offers, failures = [], []
    for number, place in enumerate(places):
        try:
            for link in _links(connection, place, is_index=number >= len(settings.find_links)):
                if offer := _offer(link, project):
                    offers.append(offer)
        except FetchError as error:
            # With several indexes, most don't have a given project.
            if error.status != 404:
                failures.append(str(error))
    return Listing(tuple(offers), tuple(failures))


def _offer(link: Link, project: str) -> IndexFile | None:
    try:
        name, version = parse_filename(link.filename)
    except BackpatchError:
        return None
    if name != project:
        return None
    sha256 = (link.hash_option or {}).get("sha256", [None])[0]
    return IndexFile(link.filename, version, link.url_without_fragment, sha256, link.is_yanked)


def _links(connection: Connection, place: str, *, is_index: bool) -> Iterator[Link]:
    link = Link(place) if "://" in place else Link.from_path(Path(place).absolute())
    if link.is_file and link.file_path.is_dir():
        if is_index:
            yield from _page_links(connection, Link.from_path(link.file_path / "index.html"))
        else:
            yield from map(Link.from_path, sorted(link.file_path.iterdir()))
    elif not is_secure_origin(connection.client, link):
        raise FetchError(place, "not HTTPS, and not in pip's trusted-host setting")
    elif link.filename.endswith(SUFFIXES) and not is_index:
        yield link
    else:
        yield from _page_links(connection, link)


def _page_links(connection: Connection, link: Link) -> list[Link]:
    def attempt() -> list[Link]:
        with connection.open(link.url, {"Accept": _ACCEPT}) as response:
            kind = response.headers.get("Content-Type", "").lower()
            page = IndexPage(Link(str(response.url)), response.read(), response.encoding, kind)
        try:
            return list((parse_json_response if kind.startswith(_JSON) else parse_html_page)(page))
        except (ValueError, AttributeError, TypeError) as error:
            raise FetchError(link.url, f"not an index page ({error})") from None

    return connection.retrying(attempt)
