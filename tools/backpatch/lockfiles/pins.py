"""One package of a user's lock file."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import Version


@dataclass(frozen=True)
class Pin:
    name: str
    version: Version | None  # None where the file allows several, or names a folder or a clone
    file: Path
    file_data: bytes = field(repr=False)  # as it was read
    line: int | None = None
    hashes: frozenset[str] = frozenset()  # the SHA-256 of each file that may be installed
    places: tuple[Path, ...] = ()  # local wheels, or folders of them, that the file points to
    is_source: bool = False  # it comes from a folder or a clone, whatever else pins its version
    no_binary: str = ""  # the place of an option that forbids its wheels
    # In a requirements file's text: what names the release, and what goes before a new version.
    version_span: tuple[int, int] = (0, 0)
    prefix: str = ""
    hashes_span: tuple[int, int] | None = None
    marker: str = ""  # in a requirements file, the environments that it is for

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
