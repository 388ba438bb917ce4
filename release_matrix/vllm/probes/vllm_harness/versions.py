"""Hides how signatures differ between releases."""

from __future__ import annotations

import inspect
import os
from typing import Any

from packaging.version import Version


def since(release: str) -> bool:
    return Version(release) <= Version(os.environ["BACKPATCH_RELEASE"])


def call(function: Any, **offered: object) -> Any:
    """Call with those of the offered arguments that this release's signature names."""
    wanted = inspect.signature(function).parameters
    return function(**{name: value for name, value in offered.items() if name in wanted})
