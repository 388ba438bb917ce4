"""Undo what compressors, shells and terminals do to a whole patch file."""

from __future__ import annotations

import codecs
import io
import re
import zlib

from .._util.text import decode_text, encoding_of
from ..errors import BackpatchError
from .limits import MIB, PATCH_BYTES, PATCH_LINES
from .model import LossyDecoding

_COMPRESSORS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ\0": "lzma"}
_ARCHIVES = (
    (0, b"PK\x03\x04", "a zip archive"),
    (257, b"ustar\0", "a tar archive"),
    (257, b"ustar  \0", "a tar archive"),
    (0, b"\x28\xb5\x2f\xfd", "compressed with zstd"),
)
_COLOUR = rb"\x1b\[[0-9;]*[mK]"
_CHANGED = rb"\x1b\[(?:1;)?3[12]m"  # red and green
_PADDED = rb"(?m)^(diff --git .*|--- .* \r?\n\+\+\+ .*\n@@ .*) \r?\n"
_RESAVE = "Save it with `git diff --output=FILE`"


def unwrap(data: bytes, name: str) -> tuple[bytes, LossyDecoding | None]:
    """The patch as its tool printed it, and whether getting there may have lost something."""
    doubt = None
    _check_size(data, name)
    data = _decompress(data, name)
    for offset, magic, kind in _ARCHIVES:
        if data.startswith(magic, offset):
            raise BackpatchError(f"{name} is {kind}. Unpack it, and name the patches inside")
    if not encoding_of(data).startswith("utf-8"):
        data, doubt = _as_utf8(data, name)
    # Files that were joined together each keep their byte order mark.
    data = data.removeprefix(codecs.BOM_UTF8)
    data = re.sub(rb"\n\xef\xbb\xbf(?=diff |--- |From |Index: )", b"\n", data)
    if b"\n" not in data:
        data = data.replace(b"\r", b"\n")
    if data.count(b"\n") > PATCH_LINES:
        raise BackpatchError(f"{name} is over the limit of {PATCH_LINES:,} lines. Split it up")
    if b"\x1b" in data and re.search(rb"(?m)^(%s)+(diff |--- |@@ |\*\*\* )" % _COLOUR, data):
        if re.search(_CHANGED, data) and not re.search(rb"(?m)^%s[-+!<>]" % _CHANGED, data):
            raise BackpatchError(f"{name} is a word diff, which is only for reading. {_RESAVE}")
        data = re.sub(_COLOUR, b"", data)
        doubt = LossyDecoding(
            "its colour codes cannot be told from its text. Make it with --no-color"
        )
    if re.search(_PADDED, data[:20_000]):
        data = b"\n".join(line.rstrip(b" \t\r") for line in data.split(b"\n"))
        doubt = LossyDecoding(
            f"its lines are padded with spaces, as a terminal's are. {_RESAVE}", True
        )
    return data, doubt


def _check_size(data: bytes, name: str) -> None:
    if len(data) > PATCH_BYTES:
        raise BackpatchError(f"{name} is over the limit of {PATCH_BYTES // MIB} MiB. Split it up")


def _decompress(data: bytes, name: str) -> bytes:
    module = next((m for magic, m in _COMPRESSORS.items() if data.startswith(magic)), None)
    if module is None:
        return data
    try:
        library = __import__(module)
    except ImportError:
        raise BackpatchError(f"{name}: this Python lacks {module}. Decompress it first") from None
    try:
        with library.open(io.BytesIO(data)) as stream:
            plain: bytes = stream.read(PATCH_BYTES + 1)
    except (OSError, EOFError, zlib.error, getattr(library, "LZMAError", OSError)) as error:
        raise BackpatchError(
            f"{name} is compressed, and damaged or cut short ({error}). Get it again"
        ) from None
    _check_size(plain, f"{name}, once decompressed,")
    return plain


def _as_utf8(data: bytes, name: str) -> tuple[bytes, LossyDecoding]:
    encoding = encoding_of(data).upper()
    try:
        text = decode_text(data)
        data = text.encode()
    except UnicodeError:
        raise BackpatchError(
            f"{name} is {encoding} that is damaged or cut short. {_RESAVE}"
        ) from None
    # PowerShell reads git's UTF-8 in the console's code page, so one letter becomes several.
    suspect = set(re.findall(r"(?m)^([-+!<> ]).*[^\0-\x7f]{2}", text))
    harm = (
        "and a Windows shell may have garbled its letters" if suspect else "which changed its text"
    )
    is_added = not suspect.isdisjoint("+!>")  # other lines are checked against the file
    return data, LossyDecoding(f"it was saved as {encoding}, {harm}. {_RESAVE}", is_added)


def dedent(data: bytes) -> bytes:
    """Take off the indent or the `> ` that a page or a reply put before a whole patch."""
    header = re.search(rb"(?m)^([ \t>]+)--- .*\n\1\+\+\+ |^([ \t>]+)diff --git ", data)
    if not header:
        return data
    margin = header[1] or header[2]
    return re.sub(rb"(?m)^(%s|%s(?=\r?$))" % (margin, margin.rstrip()), b"", data)
