"""The patches that a path stands for: one file, a folder of them, or a quilt series."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from .._util.text import decode_text
from .._util.words import listed
from ..errors import BackpatchError
from .model import Patch
from .parser import read_patch

PATCH_NAME = re.compile(r"(.+)\.(patch|diff)(\.(gz|bz2|xz))?", re.IGNORECASE)


class NoPatches(BackpatchError):
    """A folder or a quilt series is empty."""


def read_patches(path: Path) -> list[Patch]:
    """In the order of quilt's `series` file, else of their names."""
    if not path.is_dir():
        return list(_from_quilt(path)) if path.name == "series" else [read_patch(path)]
    for series in (path / "series", path / "patches" / "series"):
        if series.is_file():
            return list(_from_quilt(series))
    files = [
        file
        for file in sorted(path.iterdir())
        if PATCH_NAME.fullmatch(file.name)
        and not re.match(r"\.|(v\d+-)?0000-cover-letter", file.name)
    ]
    if not files:
        raise NoPatches(f"{path} holds no *.patch, *.diff or quilt series.")
    patches = list(map(read_patch, files))
    numbers = [int(found[0]) for file in files if (found := re.match(r"[0-9]+", file.name))]
    notes = list(patches[0].notes)
    if numbers != sorted(numbers):
        notes.append(
            f"{path}: its patches go in the order of their names, as in a shell, so 10 comes "
            "before 2. Pad the numbers with zeros, or list the files in a quilt `series`"
        )
    others = sorted({*path.glob("[!.]*"), *path.glob("[!.]*/*.patch")}.difference(files))
    if missed := [str(file.relative_to(path)) for file in others if _seems_a_patch(file)]:
        notes.append(
            f"{path}: only its own *.patch and *.diff are read, so not {listed(missed, 5)}. To "
            "take those too, list all the files in a quilt `series`"
        )
    return [replace(patches[0], notes=tuple(notes)), *patches[1:]]


def _seems_a_patch(file: Path) -> bool:
    if not (file.is_file() and os.access(file, os.R_OK)):
        return False
    with file.open("rb") as stream:
        return b"\n@@ -" in stream.read(1 << 16)


def _from_quilt(series: Path) -> Iterator[Patch]:
    text = decode_text(series.read_bytes(), "replace")
    entries = [re.sub(r"(^|\s)#.*", "", line).split() for line in text.splitlines()]
    if not any(entries):
        raise NoPatches(f"{series} lists no patch.")
    for number, entry in enumerate(entries, 1):
        if entry:
            options = " ".join(entry[1:])
            level = re.fullmatch(r"(?:-p ?(\d+))?", options)
            if level is None:
                raise BackpatchError(
                    f"{series}, line {number}: only -pN may follow a patch's name, not '{options}'."
                )
            patch = read_patch(series.parent / entry[0])
            yield replace(patch, strip=int(level[1])) if level[1] else patch
