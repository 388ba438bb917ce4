"""Settings for every vLLM probe."""

import gc
import os

# A probe's tensors are small, and the matrix runs several probes at once.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# The caller's own vLLM settings must not change a verdict.
for name in [name for name in os.environ if name.startswith("VLLM_")]:
    del os.environ[name]

# Importing torch and vLLM makes many objects that live to the end. Don't keep scanning them.
gc.set_threshold(200_000)


def pytest_sessionfinish():
    gc.freeze()
