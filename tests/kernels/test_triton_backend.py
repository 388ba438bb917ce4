"""What a compiler can show of the Triton kernels without running them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.kernels.compilation import LAUNCHES, TARGETS

# sm_86 and sm_89 run sm_80's code with less shared memory than it has.
SHARED_BYTES = {"cuda": 99 * 1024, "hip": 64 * 1024}


@pytest.fixture(scope="module")
def reports():
    printed = subprocess.check_output(
        [sys.executable, "-m", "tests.kernels.compilation"],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "TRITON_INTERPRET": "0"},
        text=True,
    )
    rows = map(json.loads, printed.splitlines())
    return {(row["target"], row["launch"]): row for row in rows}


@pytest.mark.parametrize("launch", LAUNCHES)
@pytest.mark.parametrize("target", TARGETS)
def test_compiles_to_efficient_code(reports, target, launch):
    report = reports[target, launch]
    assert report["spilled"] == 0
    assert report["shared"] <= SHARED_BYTES[TARGETS[target].backend]
    is_attention = report["kernel"] in ("_paged_kernel", "_sparse_kernel")
    assert report["tensor_cores"] == is_attention
    if is_attention:
        assert report["vector_loads"]
        assert report["narrow_loads"] == 0
