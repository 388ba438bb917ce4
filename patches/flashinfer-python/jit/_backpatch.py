"""Bundled as flashinfer.jit._backpatch: keeps a patched build's kernels apart from stock ones.

FlashInfer keys its cache of compiled kernels by module name and leaves the rest to timestamps,
which an installer may keep old. So the name has to say which headers a kernel came from.
"""

from __future__ import annotations

import functools
import hashlib
import json

from .core import logger
from .env import FLASHINFER_INCLUDE_DIR

_HEADERS = FLASHINFER_INCLUDE_DIR / "flashinfer"
_MANIFEST = _HEADERS / "backpatch" / "applied.json"


@functools.lru_cache(maxsize=None)  # noqa: UP033 (FlashInfer runs on Python 3.8)
def module_suffix() -> str:
    """What to append to a JIT module's name. The first call also logs this build's fixes."""
    logger.info(_describe_build())
    digest = hashlib.sha256()
    for header in sorted(_HEADERS.rglob("*.*h")):  # .h and .cuh
        digest.update(header.read_bytes())
    return f"_backpatch_{digest.hexdigest()[:12]}"


def _describe_build() -> str:
    try:
        applied = json.loads(_MANIFEST.read_bytes())
        return (
            f"{applied['project']} {applied['release']} is patched by backpatch: "
            f"{', '.join(applied['fixes'])} (series revision {applied['revision']})"
        )
    except (OSError, ValueError, KeyError, TypeError) as error:
        return f"This build is patched by backpatch; cannot read {_MANIFEST}: {error!r}"
