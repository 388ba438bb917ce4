"""A distribution's project and version: in its file's name, in its metadata, and once patched."""

from __future__ import annotations

import re

from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from ..errors import BackpatchError

SUFFIXES = (".whl", ".tar.gz", ".zip")
# For writing a new version: packaging reads metadata, but cannot edit it in place.
VERSION_FIELD = re.compile(rb"(?im)^Version:[ \t]*(\S+)")
_LABEL = re.compile(r"[+.]backpatch\.(subset\.\d+\.)?\d+\.h[0-9a-f]+$")


def parse_filename(name: str) -> tuple[str, Version]:
    """The project and version that a wheel's or sdist's name gives."""
    try:
        if "/" in name or "\\" in name:
            raise ValueError("it holds a folder")
        if name.endswith(".whl"):
            return parse_wheel_filename(name)[:2]
        return parse_sdist_filename(name)
    except ValueError as error:
        raise BackpatchError(
            f"{name} is not named like a wheel or an sdist ({error}). Keep its published name."
        ) from None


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


def patched_version(
    stock: Version, revision: int, digest: str, subset_size: int | None = None
) -> Version:
    """Keeps a label such as +cu129, which a project may read. Hex cannot spell another one.

    `subset_size` counts the fixes of a wheel that lacks some. A word sorts below any number, so
    such a wheel sorts below every full one.
    """
    rank = str(revision) if subset_size is None else f"subset.{revision}.{subset_size}"
    # The letter keeps a digest of only digits from being read as a number.
    return Version(f"{stock}{'.' if stock.local else '+'}backpatch.{rank}.h{digest[:12]}")


def is_patched(version: Version) -> bool:
    """Whether backpatch gave a wheel this version."""
    return bool(_LABEL.search(str(version)))


def stock_version(version: Version) -> Version:
    """The version that a patched wheel was built from, with its own label, such as +cu129."""
    return Version(_LABEL.sub("", str(version)))
