import gc
import os

import pytest

# Tests already run side by side, and torch's and numpy's idle threads spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")

MEMORY = "/dev/shm"


def pytest_configure(config):
    """The tests make and remove a great many small files, for which a disk keeps them waiting."""
    is_small = config.getoption("markexpr") == "not releases"
    if is_small and "TMPDIR" not in os.environ and os.access(MEMORY, os.W_OK):
        mount = os.statvfs(MEMORY)
        if mount.f_bavail * mount.f_frsize > 2**31 and not mount.f_flag & os.ST_NOEXEC:
            os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", MEMORY)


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
