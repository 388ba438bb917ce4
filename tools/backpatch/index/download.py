"""Downloading one file, resuming where an earlier try stopped."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .. import digests
from .connection import Connection, FetchError

# A terminal has room for one live bar.
_bar_in_use = threading.Lock()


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
def _progress(label: str, start: int, total: int | None) -> Iterator[Callable[[int], object]]:
    if not (sys.stderr.isatty() and _bar_in_use.acquire(blocking=False)):
        size = f" ({total / 1e6:.1f} MB)" if total else ""
        print(f"{'Resuming' if start else 'Downloading'} {label}{size}", file=sys.stderr)
        yield lambda count: None
        return
    from rich import progress

    from ..terminal import error_console

    columns = (progress.BarColumn(), progress.DownloadColumn(), progress.TransferSpeedColumn())
    name = progress.TextColumn("{task.description}", markup=False)
    try:
        with progress.Progress(name, *columns, console=error_console()) as bar:
            task = bar.add_task(label, total=total, completed=start)
            yield lambda count: bar.advance(task, count)
    finally:
        _bar_in_use.release()
