"""Isolated environments that build sdists, kept in the cache by what they hold."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import venv
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock
from packaging.utils import canonicalize_name

from ..._util import digests
from ..._util.cache import cache_dir
from ..._util.redaction import redact
from ...errors import BackpatchError


@dataclass(frozen=True)
class BuildEnvironment:
    folder: Path

    @property
    def python_executable(self) -> str:
        return str(self.folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))

    def make_extra_environ(self) -> Mapping[str, str]:
        scripts = os.path.dirname(self.python_executable)
        return {"PATH": os.pathsep.join([scripts, os.environ.get("PATH", os.defpath)])}

    def installed(self) -> list[str]:
        """name==version of each package."""
        folders = [*self.folder.glob("lib/*/site-packages"), self.folder / "Lib/site-packages"]
        found = distributions(path=[str(folder) for folder in folders])
        return sorted({f"{canonicalize_name(d.metadata['Name'])}=={d.version}" for d in found})


def build_environment(requirements: Collection[str], *, offline: bool) -> BuildEnvironment:
    """An environment with exactly these requirements and theirs."""
    wanted = sorted(set(requirements))
    folder = cache_dir("build-envs") / digests.of_data(wanted, sys.version, sys.base_prefix)[:16]
    environment, ready = BuildEnvironment(folder), folder / "ready"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not ready.exists():
            if offline and wanted:
                raise BackpatchError(
                    f"No build environment with {', '.join(wanted)} is in the cache. "
                    "Run once without --offline."
                )
            shutil.rmtree(folder, ignore_errors=True)
            venv.create(folder, symlinks=os.name != "nt")
            if wanted:
                _install(environment, wanted)
            ready.touch()
    return environment


def _install(environment: BuildEnvironment, requirements: list[str]) -> None:
    from ...releases.index.settings import pip_variables

    variables = {name: value for name, value in pip_variables().items() if name != "PYTHONPATH"}
    install = ["install", "--no-input", "--disable-pip-version-check", *requirements]
    done = subprocess.run(
        [environment.python_executable, _pip(), *install],
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    if done.returncode:
        raise BackpatchError(
            f"Cannot install the build requirements {', '.join(requirements)}:\n"
            + redact(done.stdout.strip())
        )


def _pip() -> str:
    """A pip that another Python can run without having it installed, so it stays out of builds."""
    for name, pattern, inside in (
        ("pip", "__pip-runner__.py", ""),
        ("ensurepip", "*/pip-*", "pip"),
    ):
        spec = find_spec(name)
        for path in Path(spec.origin).parent.glob(pattern) if spec and spec.origin else ():
            return str(path / inside)
    raise BackpatchError("Building an sdist needs pip. Install it beside backpatch.")
