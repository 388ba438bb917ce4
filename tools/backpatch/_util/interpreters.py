"""Asking another Python about itself."""

from __future__ import annotations

import json
import os
import shutil
from typing import Any

from ..errors import BackpatchError


def locate_python(name: str) -> str:
    """Absolute, but not resolved: a virtual environment's python is a link out of it."""
    inside = os.path.join(name, "bin", "python")  # people name the environment, too
    return os.path.abspath(shutil.which(name) or (inside if os.path.isfile(inside) else name))


def ask_python(python: str, script: str) -> Any:
    """The JSON that `script` prints last."""
    import subprocess

    try:
        # From the root, so that the current folder's files neither shadow nor add to its own.
        done = subprocess.run(
            [locate_python(python), "-B", "-c", script],
            cwd=os.sep,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
        )
        return json.loads(done.stdout.splitlines()[-1])
    except OSError as error:
        problem = error.strerror
    except (subprocess.TimeoutExpired, IndexError, ValueError):
        problem = "it did not answer as Python 3.9 or later does"
    raise BackpatchError(f"cannot run {python}: {problem}. Give --python an interpreter's path.")
