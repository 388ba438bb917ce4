"""Building a source tree into a wheel, in an isolated environment."""

from __future__ import annotations

import os
import subprocess
import time
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from build import BuildBackendException, BuildException, ProjectBuilder
from pyproject_hooks import BuildBackendWarning

from ..._util.git_variables import GIT_REDIRECTS
from ..._util.redaction import redact
from ...distributions.archives import unpack
from ...errors import Finding
from ...tree import Changes, Overlay, Tree
from .environments import build_environment

_JANUARY_1980 = 315_532_800  # the earliest time that a zip can hold


@dataclass(frozen=True)
class SourceBuild:
    wheel: Path
    tools: tuple[str, ...]  # name==version of everything in the build environment
    log: str


def build_from_source(
    stock: Tree,
    changes: Changes,
    label: str,
    pins: Collection[str],
    scratch: Path,
    *,
    offline: bool,
) -> SourceBuild:
    folder = scratch / "source"
    unpack(Overlay(stock, changes), folder)
    # An sdist may hold generated files, which a build makes again only from a newer source.
    earlier = time.time() - 60
    for path in set(stock.paths()) - set(changes):
        os.utime(folder / path, (earlier, earlier))
    # They are addressed to the project's authors.
    warnings.filterwarnings("ignore", category=BuildBackendWarning)
    log: list[str] = []

    def run(
        cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None
    ) -> None:
        done = subprocess.run(
            cmd,
            cwd=cwd,
            env={**_variables(folder), **(extra_environ or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
        log.append(done.stdout.decode(errors="replace"))
        done.check_returncode()

    try:
        requirements = {*pins, *ProjectBuilder(folder).build_system_requires}
        environment = build_environment(requirements, offline=offline)
        builder = ProjectBuilder.from_isolated_env(environment, folder, runner=run)
        if more := builder.get_requires_for_build("wheel") - requirements:
            environment = build_environment(requirements | more, offline=offline)
            builder = ProjectBuilder.from_isolated_env(environment, folder, runner=run)
        wheel = builder.build("wheel", scratch / "built")
    except (BuildException, BuildBackendException) as error:
        shown = redact("".join(log)).strip()
        raise Finding(f"{label} does not build: {error}\nThe build's log:\n{shown}") from None
    return SourceBuild(Path(wheel), tuple(environment.installed()), redact("".join(log)).strip())


def _variables(folder: Path) -> dict[str, str]:
    """The user's variables, less what would leak packages in, plus what makes builds repeatable."""
    withheld = ("PYTHONPATH", *GIT_REDIRECTS)
    variables = {
        **{name: value for name, value in os.environ.items() if name not in withheld},
        "PYTHONHASHSEED": "0",
        "PYTHONDONTWRITEBYTECODE": "1",
        "GIT_CEILING_DIRECTORIES": str(folder.parent),  # the cache may lie in someone's clone
        "SOURCE_DATE_EPOCH": str(_JANUARY_1980),
    }
    if os.name != "nt" and " " not in str(folder):
        # Debug information would otherwise hold this temporary folder's name.
        flags = os.environ.get("CPPFLAGS", "")
        variables["CPPFLAGS"] = f"{flags} -ffile-prefix-map={folder}=.".strip()
    return variables
