"""Says once per process which fixes a patched build carries, so that a bug report shows them."""

from __future__ import annotations

import functools
import json
import logging
from pathlib import Path

# Bundled, this module is vllm._backpatch.shims.announce, so vLLM's own handler shows its records.
_logger = logging.getLogger(__name__)

_MANIFEST = Path(__file__).parent.parent / "applied.json"


@functools.cache
def announce_fixes() -> None:
    """Log the fixes in the bundle's manifest. A missing or damaged one never stops a server."""
    try:
        applied = json.loads(_MANIFEST.read_bytes())
        build = f"{applied['project']} {applied['release']}"
        fixes = f"{', '.join(applied['fixes'])} (series revision {applied['revision']})"
    except (OSError, ValueError, KeyError, TypeError) as error:
        _logger.info("This build is patched by backpatch; cannot read %s: %r", _MANIFEST, error)
    else:
        _logger.info("%s is patched by backpatch: %s", build, fixes)
