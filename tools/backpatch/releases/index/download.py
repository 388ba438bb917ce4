"""Downloading one file, resuming where an earlier try stopped."""

from __future__ import annotations

import codecs
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..._util import digests
from ..._util.words import silent
from .connection import Connection, FetchError


def download(connection: Connection, url: str, target: Path, sha256: str | None) -> str:
    """Put `url` at `target` if it has that hash, and return its hash. The caller holds a lock."""
    draft = target.with_name(target.name + ".part")

    def attempt() -> str:
        resumed = draft.exists()
        _receive(connection, url, draft, target.name)
        found = digests.of_file(draft)
        if sha256 == found:
            return found
        reason = _damage(draft, target.name)
        if sha256 is None and not reason:
            return found
        if sha256:
            reason = f"its SHA-256 is {found}, and the lock has {sha256}. {reason}"
        draft.unlink()
        # The part kept from before may have been at fault.
        raise FetchError(url, f"{reason}The file was discarded", retryable=resumed)

    found = connection.retrying(attempt)
    draft.replace(target)
    return found


def _damage(path: Path, name: str) -> str:
    """Why the file cannot be the archive that its name says, if it cannot."""
    with path.open("rb") as stream:
        if stream.read(1000).lstrip(codecs.BOM_UTF8 + b" \t\r\n")[:1] == b"<":
            return "It is a web page, such as a proxy's or an index's login page. "
    try:
        if name.endswith(".tar.gz"):
            with tarfile.open(path, "r:gz") as archive:
                archive.getmembers()
        else:
            zipfile.ZipFile(path).close()
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError):
        return "It is no archive, or is cut short. "
    return ""


def _receive(connection: Connection, url: str, draft: Path, label: str) -> None:
    have = draft.stat().st_size if draft.exists() else 0
    headers = {"Accept-Encoding": "identity", **({"Range": f"bytes={have}-"} if have else {})}
    try:
        with connection.open(url, headers) as response:
            start = have if response.status_code == 206 else 0
            length = response.headers.get("Content-Length", "")
            total = start + int(length) if length.isdigit() else None
            with (
                draft.open("ab" if start else "wb") as out,
                _progress(connection, label, start, total) as step,
            ):
                # Raw, since some servers label a .tar.gz as gzip-encoded.
                for chunk in response.iter_raw():
                    step(out.write(chunk))
    except FetchError as error:
        if error.status != 416:  # nothing is left to send; the hash decides whether that is so
            raise


@contextmanager
def _progress(
    connection: Connection, name: str, start: int, total: int | None
) -> Iterator[Callable[[int], object]]:
    size = f" ({total / 1e6:.1f} MB)" if total else ""
    connection.note(f"{'Resuming' if start else 'Downloading'} {name}{size}")
    if connection.note is silent or not sys.stderr.isatty():
        yield lambda count: None
        return
    from ..._util.progress import progress_bar

    with progress_bar(" ".join(name.split("-")[:2]), total, start) as bar:
        yield bar.advance
