"""What the rest of backpatch asks of the index: a locked file, or new entries for a lock."""

from __future__ import annotations

import hashlib
import io
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date
from functools import partial
from pathlib import Path
from typing import BinaryIO

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from ..._util.cache import scratch_folder
from ..._util.once import once
from ..._util.words import Note, silent
from ...distributions.naming import is_patched
from ...errors import BackpatchError
from ...workspace import Lock, LockedFile
from .connection import Connection, FetchError
from .download import download
from .listing import IndexFile, list_offers
from .remote_file import RemoteFile
from .settings import read_index_settings

_OTHER_HASHES = {"md5", "sha1", "sha224", "sha384", "sha512"}  # those that pip checks too


class Index:
    def __init__(self, note: Note = silent) -> None:
        self.connection = Connection(read_index_settings(), note)
        self._listing = once(partial(list_offers, self.connection))

    def close(self) -> None:
        self.connection.close()

    def fetch(self, project: str, file: LockedFile, target: Path) -> None:
        """Download `file` from the first source that has its very bytes."""
        listing = self._listing(project)
        failures = list(listing.failures)
        for offer in listing.offers:
            if offer.name == file.name:
                try:
                    download(self.connection, offer.url, target, file.sha256)
                except FetchError as error:
                    failures.append(str(error))
                else:
                    return
        raise _unavailable(file.name, failures)

    def open_remote(self, project: str, file: LockedFile, block: int) -> BinaryIO | None:
        """`file`, to read in blocks, from an index that lists its hash and serves ranges."""
        for offer in self._listing(project).offers:
            if (offer.name, offer.sha256) == (file.name, file.sha256) and file.size:
                remote = RemoteFile(self.connection, offer.url, file.size)
                with suppress(FetchError):
                    remote.read(1)
                    return io.BufferedReader(remote, block)
        return None

    def newest_on(self, project: str, day: date) -> Version | None:
        """The highest final release that was out by that day, if an index gives upload times."""
        offers = (o for o in self._listing(project).offers if o.uploaded and not o.yanked)
        out = (offer.version for offer in offers if offer.uploaded[:10] <= day.isoformat())
        return max((version for version in out if not version.is_prerelease), default=None)

    def lock(self, project: str, specifier: SpecifierSet) -> Lock:
        """Every file of the matching releases. A yanked one counts only if it is pinned."""
        listing = self._listing(project)
        pinned = any(spec.operator == "==" and "*" not in spec.version for spec in specifier)
        stock = (o for o in reversed(listing.offers) if not (o.shadowed or is_patched(o.version)))
        offers = {offer.name: offer for offer in stock if pinned or not offer.yanked}
        versions = set(specifier.filter({offer.version for offer in offers.values()}))
        if not versions:
            raise _unavailable(f"{project}{specifier}", list(listing.failures))
        for failure in listing.failures:
            self.connection.note(f"warning: this source was left out: {failure}")
        chosen = [offers[name] for name in sorted(offers) if offers[name].version in versions]
        lock: dict[Version, tuple[LockedFile, ...]] = dict.fromkeys(sorted(versions), ())
        with ThreadPoolExecutor(8) as pool:
            for offer, file in zip(chosen, pool.map(self._locked, chosen)):
                lock[offer.version] += (file,)
        return lock

    def _locked(self, offer: IndexFile) -> LockedFile:
        if offer.sha256:
            return LockedFile(offer.name, offer.sha256, offer.size or self._size(offer))
        with scratch_folder() as folder:
            sha256 = download(self.connection, offer.url, folder / offer.name, None)
            data = (folder / offer.name).read_bytes()
        for algorithm in offer.hashes.keys() & _OTHER_HASHES:
            if hashlib.new(algorithm, data).hexdigest() != offer.hashes[algorithm][0].lower():
                raise FetchError(
                    offer.url, f"it does not have the {algorithm} that the index lists"
                )
        return LockedFile(offer.name, sha256, len(data))

    def _size(self, offer: IndexFile) -> int | None:
        """Sizes only pick the smallest file, so an index that gives none is no error."""
        try:
            with self.connection.open(offer.url, {"Accept-Encoding": "identity"}, "HEAD") as head:
                return int(head.headers.get("Content-Length", "0")) or None
        except (FetchError, ValueError):
            return None


def _unavailable(wanted: str, failures: list[str]) -> BackpatchError:
    if failures:
        return BackpatchError("\n  ".join([f"Cannot get {wanted}:", *failures]))
    return BackpatchError(
        f"No index in pip's or uv's settings offers {wanted}. Check its name and `pip config list`."
    )
