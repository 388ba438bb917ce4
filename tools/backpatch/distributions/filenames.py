"""The names of wheels and sdists."""

from __future__ import annotations

from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from ..errors import BackpatchError

SUFFIXES = (".whl", ".tar.gz", ".zip")


def parse_filename(name: str) -> tuple[str, Version]:
    """The project and version that a wheel's or sdist's name gives."""
    try:
        if "/" in name or "\\" in name:
            raise ValueError("it holds a folder")
        return (
            parse_wheel_filename(name)[:2] if name.endswith(".whl") else parse_sdist_filename(name)
        )
    except ValueError as error:
        raise BackpatchError(
            f"{name} is not named like a wheel or an sdist ({error}). Keep its published name."
        ) from None
