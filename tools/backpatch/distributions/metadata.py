"""The name and version that a METADATA or PKG-INFO file states."""

from __future__ import annotations

import re

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

# For writing a new version: packaging reads metadata, but cannot edit it in place.
VERSION_FIELD = re.compile(rb"(?im)^Version:[ \t]*(\S+)")


def identity(metadata: bytes) -> tuple[str, Version | None]:
    """The normalised name, or "", and the version, if there is a valid one."""
    from packaging.metadata import parse_email

    fields, _ = parse_email(metadata)
    name, version = fields.get("name", ""), fields.get("version", "")
    return canonicalize_name(name.strip()), version_or_none(version)


def version_or_none(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None
