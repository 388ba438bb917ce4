import gc
import os

import pytest

# Tests already run side by side, and torch's and numpy's idle threads spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported lives to the end, so no garbage collection need walk it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()
