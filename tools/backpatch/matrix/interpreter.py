"""The Python that runs probes, and what it has installed."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Interpreter:
    executable: str
    version: str
    packages: Mapping[str, str]

    @classmethod
    def survey(cls, executable: str | None = None) -> Interpreter:
        path = locate_python(executable or sys.executable)
        version, found = ask_python(path, _SURVEY)
        packages: dict[str, str] = {canonicalize_name(name): found[name] for name in found}
        if "pytest" not in packages:
            advice = "`pip install pytest`" if executable else "backpatch's `matrix` extra"
            raise BackpatchError(
                f"Probes need pytest, which {path} lacks. Install it with {advice}."
            )
        return cls(path, version, packages)

    def lacks(self, requirements: Iterable[str]) -> list[str]:
        return [text for text in requirements if not self._has(Requirement(text))]

    def _has(self, requirement: Requirement) -> bool:
        version = self.packages.get(canonicalize_name(requirement.name))
        return version is not None and requirement.specifier.contains(version, prereleases=True)
