"""The name and version that a METADATA or PKG-INFO file states."""

from __future__ import annotations

import re

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

VERSION_FIELD = re.compile(rb"(?im)^Version:[ \t]*(\S+)")
_NAME_FIELD = re.compile(rb"(?im)^Name:[ \t]*(\S+)")


def identity(metadata: bytes) -> tuple[str, Version | None]:
    """The normalised name, or "", and the version, if there is a valid one."""
    headers = re.split(rb"\r?\n\r?\n", metadata, maxsplit=1)[0]
    fields = (field.search(headers) for field in (_NAME_FIELD, VERSION_FIELD))
    name, version = (found[1].decode(errors="replace") if found else "" for found in fields)
    return canonicalize_name(name), version_or_none(version)


def version_or_none(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None
