"""The files in which users pin their dependencies: requirements, pylock, uv's and Poetry's."""

from __future__ import annotations

from pathlib import Path

from .pins import Pin
from .requirements import read_requirements
from .toml_locks import read_toml_lock

__all__ = ["Pin", "is_lock_file", "is_toml_lock", "read_pins"]


def is_lock_file(path: Path) -> bool:
    is_named = path.suffix.lower() in (".txt", ".in", ".pip", ".lock", ".toml")
    return path.is_file() and (is_named or path.name == "requirements")


def is_toml_lock(path: Path) -> bool:
    # Rye and Bazel keep requirements in files such as requirements.lock.
    name = path.name.lower()
    return name.endswith(".toml") or (name.endswith(".lock") and "requirements" not in name)


def read_pins(path: Path) -> list[Pin]:
    """Every package that the file names, with those of the files that it includes."""
    if is_toml_lock(path):
        return read_toml_lock(path).pins
    return [line.pin for line in read_requirements(path)]
