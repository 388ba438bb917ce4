"""The machine's GPU, and an environment in which a release can use it."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterable
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ..errors import BackpatchError
from ..targets.wheel.environments import build_environment
from ..workspace import Project
from ..workspace.series import Probe
from .interpreter import Interpreter
from .results import Machine

_IMPORT = re.compile(r"^(?:from (\w+)|import ([\w., ]+))", re.MULTILINE)


def find_gpu() -> Machine:
    """The cards that CUDA will use, as the driver names them."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None and visible.strip() in ("", "-1"):
        raise _no_gpu("CUDA_VISIBLE_DEVICES hides every one")
    command = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    if visible and not visible.startswith("MIG-"):
        command.append(f"--id={visible}")
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60
        )
    except FileNotFoundError:
        raise _no_gpu("nvidia-smi is not installed") from None
    except (OSError, subprocess.TimeoutExpired):
        raise _no_gpu("nvidia-smi does not answer") from None
    cards = [line.rpartition(", ") for line in done.stdout.splitlines() if ", " in line]
    if done.returncode or not cards:
        said = (done.stdout + done.stderr).strip().partition("\n")[0].rstrip(".")
        raise _no_gpu(f"nvidia-smi says: {said}" if said else "nvidia-smi lists none")
    names = " and ".join(dict.fromkeys(name for name, _, _ in cards))
    return Machine(names, cards[0][2].strip(), len(cards))


def release_environment(stock: Path, extra: Iterable[str], *, offline: bool) -> Interpreter:
    """Has the unpacked release's own dependencies, and not the release."""
    needed = {"pytest", *extra}
    for release in distributions(path=[str(stock)]):
        for text in release.requires or ():
            marker = Requirement(text).marker
            if marker is None or marker.evaluate({"extra": ""}):
                needed.add(text)
    return Interpreter.survey(build_environment(needed, offline=offline).python_executable)


def libraries_used(python: Interpreter, project: Project, probe: Probe) -> tuple[str, ...]:
    """The name and version of what the probe requires or imports."""
    text = (project.matrix_folder / probe.file).read_text(encoding="utf-8", errors="replace")
    imported = re.findall(r"\w+", " ".join(map("".join, _IMPORT.findall(text))))
    named = [*(Requirement(needed).name for needed in probe.requires), *imported]
    names = set(map(canonicalize_name, named)) - {"packaging", "pytest", project.name}
    return tuple(f"{name} {python.packages[name]}" for name in sorted(names & set(python.packages)))


def _no_gpu(reason: str) -> BackpatchError:
    return BackpatchError(
        f"--gpu needs an NVIDIA GPU, and there is no GPU here: {reason}. "
        "Without --gpu, the probes for a CPU run."
    )
