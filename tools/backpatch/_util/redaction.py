"""Keeping passwords and control characters out of messages and logs."""

from __future__ import annotations

import re

_USER_INFO = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(https?://[^\s?'\"]*\?)[^\s'\"]+")
# C0 but for tab and line feed, C1 as text and as a file name's bytes, and what reorders a line.
_CONTROL = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f\udc80-\udc9f\u202a-\u202e\u2066-\u2069]")


def without_passwords(text: str) -> str:
    """For text that is kept, in which an address must still work."""
    return _USER_INFO.sub("", text)


def redact(text: str) -> str:
    """`text` without the credentials in its URLs. A signed link has them in its query."""
    return _QUERY.sub(r"\1****", _USER_INFO.sub("****@", text))


def printable(text: str) -> str:
    """`text` with its control characters spelled out, as in \\x1b."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))
