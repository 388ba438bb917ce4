"""The Python that runs probes, and what it has installed."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from .._util.interpreters import ask_python, locate_python
from ..errors import BackpatchError

_SURVEY = """
import importlib.metadata, json, sys
last_wins = list(importlib.metadata.distributions())[::-1]
found = {d.metadata.get("Name") or "": d.version for d in last_wins}
print(json.dumps([sys.version, found]))
"""
# pytest and what it imports, all of it pure Python.
_PYTEST = "pytest exceptiongroup iniconfig packaging pluggy pygments tomli typing-extensions"


@dataclass(frozen=True)
class Interpreter:
    executable: str
    version: str
    packages: Mapping[str, str] = field(hash=False)
    borrowed: tuple[Path, ...] = ()  # our own pytest, where it has none
    is_chosen: bool = False  # the user named it, so no environment is made in its place

    @classmethod
    def survey(cls, executable: str | None = None) -> Interpreter:
        path = locate_python(executable or sys.executable)
        version, found = ask_python(path, _SURVEY)
        packages: dict[str, str] = {canonicalize_name(name): found[name] for name in found}
        if "pytest" in packages:
            return cls(path, version, packages, (), bool(executable))
        is_older = tuple(map(int, version.split(".")[:2])) < sys.version_info[:2]
        if is_older or not _own_copy("pytest"):
            advice = "`pip install pytest`" if executable else "backpatch's `matrix` extra"
            raise BackpatchError(
                f"Probes need pytest, which {path} lacks. Install it with {advice}."
            )
        lacking = [name for name in _PYTEST.split() if name not in packages]
        borrowed = tuple(copy for name in lacking for copy in _own_copy(name))
        return cls(path, version, packages, borrowed, bool(executable))

    @property
    def is_ours(self) -> bool:
        return self.executable == locate_python(sys.executable)

    def lacks(self, requirements: Iterable[str]) -> list[str]:
        return [text for text in requirements if not self._has(Requirement(text))]

    def _has(self, requirement: Requirement) -> bool:
        full = self.version.partition(" ")[0]
        own = {"python_full_version": full, "python_version": full.rpartition(".")[0]}
        if requirement.marker and not requirement.marker.evaluate(own):
            return True
        version = self.packages.get(canonicalize_name(requirement.name))
        return version is not None and requirement.specifier.contains(version, prereleases=True)


def _own_copy(name: str) -> set[Path]:
    """The distribution's entries in our site-packages."""
    for found in distributions(name=name):
        entries = {file.parts[0] for file in found.files or ()} - {"..", "__pycache__"}
        return {Path(str(found.locate_file(entry))) for entry in entries}
    return set()
