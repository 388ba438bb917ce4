"""Where a probe's Triton kernels run: on a GPU, or in Triton's interpreter."""

from __future__ import annotations

import functools
import os
from importlib import import_module
from types import SimpleNamespace
from typing import Any

ON_GPU = os.environ.get("BACKPATCH_TIER") == "gpu"
DEVICE = "cuda" if ON_GPU else "cpu"


@functools.cache
def load_triton() -> Any:
    if not ON_GPU:
        os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it on import
        _hurry(import_module("triton.runtime.interpreter"))
    return import_module("triton")


def _hurry(interpreter: Any) -> None:
    """Skip two chores that take most of the interpreter's time and change no result."""
    # The overflow checks are ignored outside debug mode.
    vars(interpreter.interpreter_builder.options).update(sanitize_overflow=False)

    # Every call of a device function rebinds all of `tl`. Triton's own see it by another name.
    bind, bound = interpreter._patch_lang, set()

    def bind_once(function: Any) -> SimpleNamespace:
        kind = function.__module__.startswith("triton.")
        if kind not in bound:
            bind(function)
            bound.add(kind)
        return SimpleNamespace(restore=lambda: None)

    interpreter._patch_lang = bind_once
