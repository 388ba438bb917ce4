"""What the probe imports whatever the build, so that the matrix can import it once."""

import os
from importlib import import_module

from .tier import ON_GPU

if not ON_GPU:
    os.environ["TRITON_INTERPRET"] = "1"  # before Triton is imported
    for module in ("backpatch_kernels.attention", "triton.runtime.interpreter"):
        import_module(module)
