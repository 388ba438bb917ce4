"""RECORD, the list of a distribution's files with their hashes."""

from __future__ import annotations

import base64
import csv
import hashlib
import io
from collections.abc import Mapping

# path -> (hash, size), as text. Both are empty for RECORD itself.
Record = Mapping[str, tuple[str, str]]


def record_entry(data: bytes) -> tuple[str, str]:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
    return f"sha256={digest.decode()}", str(len(data))


def parse_record(data: bytes) -> dict[str, tuple[str, str]]:
    rows = csv.reader(io.StringIO(data.decode(errors="surrogateescape"), newline=""))
    return {row[0]: (row[1], row[2]) for row in rows if len(row) >= 3}


def format_record(record: Record) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows((path, *rest) for path, rest in record.items())
    return text.getvalue().encode(errors="surrogateescape")
