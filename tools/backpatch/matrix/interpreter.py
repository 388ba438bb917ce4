"""The Python that runs probes, and what it has installed."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ..errors import BackpatchError

_SURVEY = """
import importlib.metadata, json, sys
found = {d.metadata.get("Name") or "": d.version for d in importlib.metadata.distributions()}
print(json.dumps([sys.version, found]))
"""


@dataclass(frozen=True)
class Interpreter:
    executable: str
    version: str
    packages: Mapping[str, str]

    @classmethod
    def survey(cls, executable: str | None = None) -> Interpreter:
        # Absolute, but not resolved: a virtual environment's python is a link out of it.
        path = (
            os.path.abspath(shutil.which(executable) or executable)
            if executable
            else sys.executable
        )
        try:
            done = subprocess.run(
                [path, "-c", _SURVEY], stdin=subprocess.DEVNULL, capture_output=True, check=True
            )
            version, found = json.loads(done.stdout.splitlines()[-1])
        except (OSError, subprocess.CalledProcessError, ValueError, IndexError):
            raise BackpatchError(f"{path} is not a working Python of 3.9 or later.") from None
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
