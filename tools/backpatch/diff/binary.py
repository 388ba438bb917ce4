"""Git's binary patches and blob ids."""

from __future__ import annotations

import base64
import hashlib
import re
import string
import zlib

from .limits import BINARY_BYTES, MIB
from .lines import Cursor
from .model import BinaryHunk

# A line's first letter gives the number of bytes that it holds, from 1 to 52.
_LENGTHS = (string.ascii_uppercase + string.ascii_lowercase).encode()


def blob_id(data: bytes, algorithm: str = "sha1") -> str:
    digest = hashlib.new(algorithm, b"blob %d\0" % len(data), usedforsecurity=False)
    digest.update(data)
    return digest.hexdigest()


def has_id(data: bytes, prefix: str) -> bool:
    """Whether `prefix` starts the id of `data` in either kind of repository."""
    return bool(prefix) and any(blob_id(data, a).startswith(prefix) for a in ("sha1", "sha256"))


def read_binary(cursor: Cursor) -> tuple[BinaryHunk, ...]:
    """The blocks below a `GIT binary patch` line."""
    hunks = []
    while header := re.fullmatch(rb"(literal|delta) (\d{1,18})\s*", cursor.peek()):
        start, size = cursor.index, int(header[2])
        _spend(cursor, size)
        cursor.take()
        try:
            packed = bytearray()
            while line := cursor.take().strip():
                packed += base64.b85decode(line[1:])[: _LENGTHS.index(line[0]) + 1]
            inflater = zlib.decompressobj()
            data = inflater.decompress(packed, size + 1)
            if len(data) != size or not inflater.eof:
                raise ValueError("wrong size")
            if header[1] == b"delta":
                _spend(cursor, _number(data, _number(data, 0)[1])[0])
        except (ValueError, IndexError, zlib.error):
            raise cursor.error(
                "this binary data is damaged or cut short. Get the patch again", start
            ) from None
        hunks.append(BinaryHunk(header[1] == b"delta", data))
    if not hunks:
        raise cursor.error("the binary data is missing: the patch is cut short. Get it again")
    return tuple(hunks[:2])


def _spend(cursor: Cursor, size: int) -> None:
    cursor.expanded += size
    if cursor.expanded > BINARY_BYTES:
        raise cursor.error(
            f"the binary data expands to over the limit of {BINARY_BYTES // MIB} MiB. "
            "Copy such files into place instead"
        )


def _number(data: bytes, at: int) -> tuple[int, int]:
    """A base-128 number, lowest digits first, and the offset after it."""
    value = 0
    for place in range(10):
        value |= (data[at + place] & 0x7F) << (7 * place)
        if data[at + place] < 0x80:
            return value, at + place + 1
    raise ValueError("number too long")


def apply_binary(hunk: BinaryHunk, source: bytes) -> bytes | None:
    """The new contents, or None if the delta does not fit `source`."""
    if not hunk.delta:
        return hunk.data
    delta, result = hunk.data, bytearray()
    source_size, at = _number(delta, 0)
    size, at = _number(delta, at)
    while at < len(delta) and len(result) <= size:
        code, at = delta[at], at + 1
        if code < 0x80:
            result += delta[at : at + code]
            at += code
            continue
        # Each low bit says that one byte follows: four of an offset, three of a length.
        fields = 0
        for bit in range(7):
            if code >> bit & 1:
                fields |= int.from_bytes(delta[at : at + 1], "little") << (8 * bit)
                at += 1
        offset, length = fields & 0xFFFFFFFF, fields >> 32 or 0x10000
        result += source[offset : offset + length]
    return bytes(result) if (len(source), len(result)) == (source_size, size) else None


def format_literal(data: bytes) -> bytes:
    packed = zlib.compress(data)
    rows = (packed[start : start + 52] for start in range(0, len(packed), 52))
    lines = (b"%c%s\n" % (_LENGTHS[len(row) - 1], base64.b85encode(row, pad=True)) for row in rows)
    return b"literal %d\n%s\n" % (len(data), b"".join(lines))
