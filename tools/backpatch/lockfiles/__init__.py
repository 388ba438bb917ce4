"""The files in which users pin their dependencies: requirements, pylock, uv's and Poetry's."""

from __future__ import annotations

from pathlib import Path

from .pins import Pin
from .requirements import read_requirements
from .toml_locks import read_toml_lock

__all__ = ["Pin", "is_lock_file", "read_lock_file"]


def is_lock_file(path: Path) -> bool:
    is_named = path.suffix.lower() in (".txt", ".in", ".pip", ".lock", ".toml")
    return path.is_file() and (is_named or path.name == "requirements")


def read_lock_file(path: Path) -> tuple[str, list[Pin]]:
    """The file's tool, and every package that it names, with those of files that it includes."""
    # Rye and Bazel keep requirements in files such as requirements.lock.
    name = path.name.lower()
    if name.endswith(".toml") or (name.endswith(".lock") and "requirements" not in name):
        return read_toml_lock(path)
    return "pip", read_requirements(path)
