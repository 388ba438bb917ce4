import os
from pathlib import Path

import pytest

from flashinfer_harness.cpu_build import CpuBuild
from flashinfer_harness.toolchain import missing_tools


@pytest.fixture(scope="session")
def import_build(tmp_path_factory):
    if missing := missing_tools():
        pytest.skip(f"install {' and '.join(missing)}")
    scratch = Path(os.environ.get("BACKPATCH_SCRATCH") or tmp_path_factory.mktemp("scratch"))
    cache = scratch.resolve() / "flashinfer-modules"
    cache.mkdir(parents=True, exist_ok=True)
    home = tmp_path_factory.mktemp("home")
    return lambda variable: CpuBuild(Path(os.environ[variable]), home, cache)


@pytest.fixture(scope="session")
def build(import_build):
    return import_build("BACKPATCH_BUILD")


@pytest.fixture(scope="session")
def stock(import_build, build):
    """The stock release, installed for the same user: both share one JIT cache.

    It asks for `build` so that the build under test is always the first to be imported.
    """
    return import_build("BACKPATCH_STOCK")
