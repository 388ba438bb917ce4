"""What every CPU probe imports anyway. The series' probe-preload imports it once for all."""

from importlib import import_module

from .tier import load_triton

load_triton()
for name in ("torch", "numpy", "pydantic.dataclasses", "backpatch_kernels.attention"):
    import_module(name)
