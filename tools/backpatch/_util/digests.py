"""SHA-256 of files, bytes and plain data."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path

from ..tree import File


def of_file(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb", buffering=0) as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def of_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def of_data(*values: object) -> str:
    """A digest of JSON-like values. Anything else counts by its `str`."""
    return of_bytes(json.dumps(values, sort_keys=True, default=str).encode())


def file_digest(file: File | None) -> str:
    """A file's SHA-256, with "+x" if it is executable. Empty if there is no file."""
    if file is None:
        return ""
    return of_bytes(file.data) + ("+x" if file.executable else "")
