"""Keeping passwords out of messages and logs."""

from __future__ import annotations

import re

_USER_INFO = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(https?://[^\s?'\"]*\?)[^\s'\"]+")


def without_passwords(text: str) -> str:
    """For text that is kept, in which an address must still work."""
    return _USER_INFO.sub("", text)


def redact(text: str) -> str:
    """`text` without the credentials in its URLs. A signed link has them in its query."""
    return _QUERY.sub(r"\1****", _USER_INFO.sub("****@", text))
