"""One package of a user's lock file."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version


@dataclass(frozen=True)
class Pin:
    name: str
    version: Version | None  # None where the file allows several, or names a folder or a clone
    file: Path
    line: int | None = None
    hashes: frozenset[str] = frozenset()  # the SHA-256 of each file that may be installed
    places: tuple[Path, ...] = ()  # local wheels, or folders of them, that the file points to
    is_source: bool = False  # it comes from a folder or a clone, whatever else pins its version

    @property
    def location(self) -> str:
        return f"{self.file}:{self.line}" if self.line else str(self.file)


def local_place(address: str, lock_file: Path) -> Path | None:
    """The file or folder that a path or a file: URL in `lock_file` names."""
    if address.startswith("file:"):
        from urllib.parse import urlsplit
        from urllib.request import url2pathname

        address = url2pathname(urlsplit(address).path)
    return None if "://" in address else lock_file.parent / address
