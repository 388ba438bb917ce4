"""The patched wheels that a lock file can be pointed at."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from packaging.version import Version

from ..distributions.naming import is_patched, parse_filename
from ..errors import BackpatchError


def find_built_wheels(places: Iterable[Path]) -> dict[tuple[str, Version], list[Path]]:
    """By project and version. A place is a wheel, a folder of them, or an index."""
    found: dict[tuple[str, Version], dict[str, Path]] = {}
    for place in places:
        paths = [*place.glob("*.whl"), *place.glob("*/*.whl")] if place.is_dir() else [place]
        for path in sorted(path for path in paths if path.suffix == ".whl" and path.is_file()):
            try:
                name, version = parse_filename(path.name)
            except BackpatchError:
                continue  # someone else's file
            if is_patched(version):
                found.setdefault((name, version), {}).setdefault(path.name, path)
    return {key: list(paths.values()) for key, paths in found.items()}
