"""Mailboxes and mails: who wrote each patch and why, and its text without the encoding."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ..errors import BackpatchError
from .decoding import unwrap
from .limits import MIB, PATCH_BYTES
from .lines import split_lines, with_lf
from .model import LossyDecoding, Message

_SEPARATOR = rb"(?m)^From \S+ +\w{3},? [^\n]{0,40}\d\d:\d\d[^\n]{0,40}\n(?=[\w-]+:)"
_HEADERS = rb"(?:From [^\n]*\n)?((?:[\w-]+:[^\n]*\n(?:[ \t][^\n]*\n)*)+)\r?\n"
_ENCODED = r"(?i)quoted-printable|base64|multipart/|message/|flowed"


@dataclass(frozen=True)
class Mail:
    """One mail's text, or all of a file that is not mail."""

    headers: Message | None
    text: bytes
    name: str
    lines_above: int = 0
    doubt: LossyDecoding | None = None


def split_mails(data: bytes, name: str) -> Iterator[Mail]:
    starts = sorted({0, *(match.start() for match in re.finditer(_SEPARATOR, data))})
    above, room = 0, PATCH_BYTES  # compressed attachments share the one limit
    for start, end in zip(starts, [*starts[1:], len(data)]):
        letter = _letter(data[start:end], name, above, room)
        yield letter
        room -= len(letter.text)
        above += data.count(b"\n", start, end)


def _letter(data: bytes, name: str, above: int, room: int) -> Mail:
    head = re.match(_HEADERS, data)
    fields = {}
    if head:
        unfolded = re.sub(r"\r?\n(?=[ \t])", "", head[1].decode("utf-8", "replace"))
        pairs = (line.partition(":") for line in unfolded.split("\n"))
        fields = {key.lower(): value.strip() for key, _, value in pairs}
    if not head or not fields.keys() & {"from", "subject", "mime-version"}:
        return Mail(None, data, name, above)
    subject = re.sub(r"^(\[[^\]]*PATCH[^\]]*\]\s*)+", "", _words(fields.get("subject", "")))
    author = re.sub(
        r'^"(.*)"(?= <)', lambda m: re.sub(r"\\(.)", r"\1", m[1]), _words(fields.get("from", ""))
    )
    headers = Message(subject, "", author, fields.get("date", ""))
    coding = fields.get("content-type", "") + fields.get("content-transfer-encoding", "")
    if not re.search(_ENCODED, coding):
        return Mail(headers, data[head.end() :], name, above + head[0].count(b"\n"))
    doubt = LossyDecoding("a mail program changed its text. Ask for it as an attachment")
    return Mail(headers, _decoded(data, name, room), f"{name} (decoded)", 0, doubt)


def _words(value: str) -> str:
    """A header's value without RFC 2047 encoding."""
    if "=?" not in value:
        return value
    from email.errors import MessageError
    from email.header import decode_header, make_header

    try:
        return str(make_header(decode_header(value)))
    except (MessageError, LookupError, ValueError):
        return value


def _decoded(data: bytes, name: str, room: int) -> bytes:
    """The mail's text and attachments, one after another."""
    import email

    texts = []
    try:
        parts = list(email.message_from_bytes(data).walk())
    except RecursionError:
        raise BackpatchError(f"{name}: the mail is nested too deeply. Save its patch") from None
    for part in parts:
        payload = part.get_payload(decode=True)
        if part.defects:
            raise BackpatchError(f"{name}: the mail is damaged or cut short. Save it again")
        if not isinstance(payload, bytes) or part.get_content_type() == "text/html":
            continue
        if part.get_content_maintype() not in ("text", "application"):
            continue
        if str(part.get_param("format")).lower() == "flowed":
            payload = _unflowed(payload, str(part.get_param("delsp")).lower() == "yes")
        if filename := part.get_filename():
            payload = unwrap(payload, f"{name}: its attachment {filename}")[0]
        texts.append(payload)
        room -= len(payload)
        if room < 0:
            raise BackpatchError(f"{name} expands to over the limit of {PATCH_BYTES // MIB} MiB")
    return b"\n".join(texts)


def _unflowed(text: bytes, delete_space: bool) -> bytes:
    """RFC 3676: a leading space is padding, and a trailing one joins two lines."""
    pieces = []
    for line in split_lines(text):
        line = with_lf(line).removeprefix(b" ")
        if line.endswith(b" \n") and line not in (b"-- \n", b" \n"):
            line = line[: -2 if delete_space else -1]
        pieces.append(line)
    return b"".join(pieces)
