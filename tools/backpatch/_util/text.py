"""Turning a user's text file into text, and back."""

from __future__ import annotations

import codecs
import json
from pathlib import Path

from ..errors import BackpatchError


def encoding_of(data: bytes) -> str:
    """UTF-8, -16 or -32, with or without a byte order mark, as editors and shells save text."""
    return json.detect_encoding(data)


def decode_text(data: bytes, errors: str = "strict") -> str:
    return data.decode(encoding_of(data), errors)


def encode_like(text: str, original: bytes) -> bytes:
    """`text` with the encoding and byte order mark of `original`."""
    if original.startswith(codecs.BOM_UTF16_BE):  # "utf-16" would write this machine's order
        return codecs.BOM_UTF16_BE + text.encode("utf-16-be")
    return text.encode(encoding_of(original))


def read_text(path: Path) -> str:
    try:
        return decode_text(path.read_bytes())
    except UnicodeError as error:
        raise BackpatchError(f"{path}: is not UTF-8 text ({error}). Save it as UTF-8.") from None
