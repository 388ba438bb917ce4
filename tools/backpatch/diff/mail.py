"""Mailboxes and mails: who wrote each patch and why, and its text without the encoding."""

from __future__ import annotations

import email.policy
import re
from collections.abc import Iterator
from dataclasses import dataclass
from email.headerregistry import HeaderRegistry
from email.parser import HeaderParser
from email.utils import unquote

from ..errors import BackpatchError
from .decoding import unwrap
from .limits import MIB, PATCH_BYTES
from .lines import split_lines, with_lf
from .model import LossyDecoding, Message

_SEPARATOR = rb"(?m)^From \S+ +\w{3},? [^\n]{0,40}\d\d:\d\d[^\n]{0,40}\n(?=[\w-]+:)"
_HEADERS = rb"(?:From [^\n]*\n)?((?:[\w-]+:[^\n]*\n(?:[ \t][^\n]*\n)*)+)\r?\n"
_ENCODED = r"(?i)quoted-printable|base64|multipart/|message/|flowed"
_HEADER_BYTES = 100_000  # the parser's time grows with the square of a header's length
# Every header as plain text: git writes names and dates that the standard's grammar rejects.
_PARSER = HeaderParser(
    policy=email.policy.default.clone(header_factory=HeaderRegistry(use_default_map=False))
)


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
        mail = _read_mail(data[start:end], name, above, room)
        yield mail
        room -= len(mail.text)
        above += data.count(b"\n", start, end)


def _read_mail(data: bytes, name: str, above: int, room: int) -> Mail:
    head = re.match(_HEADERS, data)
    fields = _PARSER.parsestr(head[1][:_HEADER_BYTES].decode("utf-8", "replace") if head else "")
    if not head or not any(name in fields for name in ("From", "Subject", "MIME-Version")):
        return Mail(None, data, name, above)

    def field(name: str) -> str:
        return str(fields.get(name, "")).strip()

    subject = re.sub(r"^(\[[^\]]*PATCH[^\]]*\]\s*)+", "", field("Subject"))
    author = re.sub(r'^".*"(?= <)', lambda quoted: unquote(quoted[0]), field("From"))
    headers = Message(subject, "", author, field("Date"))
    coding = field("Content-Type") + field("Content-Transfer-Encoding")
    if not re.search(_ENCODED, coding):
        return Mail(headers, data[head.end() :], name, above + head[0].count(b"\n"))
    doubt = LossyDecoding("a mail program changed its text. Ask for it as an attachment")
    return Mail(headers, _decoded(data, name, room), f"{name} (decoded)", 0, doubt)


def _decoded(data: bytes, name: str, room: int) -> bytes:
    """The mail's text and attachments, one after another."""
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
