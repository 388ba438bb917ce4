"""What every CPU probe imports anyway. The series' probe-preload imports it once for all."""

import os
from importlib import import_module

os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it on import

for name in ("torch", "numpy", "pydantic.dataclasses", "backpatch_kernels.attention", "triton"):
    import_module(name)
import_module("triton.runtime.interpreter")
