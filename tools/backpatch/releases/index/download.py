"""Downloading one file, resuming where an earlier try stopped."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..._util import digests
from .connection import Connection, FetchError


def download(connection: Connection, url: str, target: Path, sha256: str | None) -> str:
    """Put `url` at `target` if it has that hash, and return its hash. The caller holds a lock."""
    draft = target.with_name(target.name + ".part")

    def attempt() -> str:
        resumed = draft.exists()
        _receive(connection, url, draft, target.name)
        found = digests.of_file(draft)
        if sha256 in (None, found):
            return found
        draft.unlink()
        reason = f"its SHA-256 is {found}, and the lock has {sha256}. The file was discarded"
        # The part kept from before may have been at fault.
        raise FetchError(url, reason, passing=resumed)

    found = connection.retrying(attempt)
    draft.replace(target)
    return found


def _receive(connection: Connection, url: str, draft: Path, label: str) -> None:
    have = draft.stat().st_size if draft.exists() else 0
    headers = {"Accept-Encoding": "identity", **({"Range": f"bytes={have}-"} if have else {})}
    try:
        with connection.open(url, headers) as response:
            start = have if response.status_code == 206 else 0
            length = response.headers.get("Content-Length", "")
            total = start + int(length) if length.isdigit() else None
            with draft.open("ab" if start else "wb") as out, _progress(label, start, total) as step:
                # Raw, since some servers label a .tar.gz as gzip-encoded.
                for chunk in response.iter_raw():
                    step(out.write(chunk))
    except FetchError as error:
        if error.status != 416:  # nothing is left to send; the hash decides whether that is so
            raise


@contextmanager
def _progress(name: str, start: int, total: int | None) -> Iterator[Callable[[int], object]]:
    size = f" ({total / 1e6:.1f} MB)" if total else ""
    print(f"{'Resuming' if start else 'Downloading'} {name}{size}", file=sys.stderr)
    if not sys.stderr.isatty():
        yield lambda count: None
        return
    from ..._util.progress import progress_bar

    with progress_bar(" ".join(name.split("-")[:2]), total, start) as bar:
        yield bar.advance
