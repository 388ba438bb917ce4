"""What a compiler can show of the Triton kernels without running them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from backpatch_kernels.triton_backend.choice import TUNED_TRITON_VERSIONS
from tests.kernels.compilation import LAUNCHES, PORTABLE, TARGETS

# sm_86 and sm_89 run sm_80's code with less shared memory than it has.
SHARED_BYTES = {"cuda": 99 * 1024, "hip": 64 * 1024}
HOPPER_SHARED_BYTES = 227 * 1024
# A few values of the schedule may wait out a job in memory.
SPILLED_BYTES = 128


def compile_for(*targets, path=""):
    printed = subprocess.check_output(
        [sys.executable, "-m", "tests.kernels.compilation", *targets],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "TRITON_INTERPRET": "0", **({"PYTHONPATH": str(path)} if path else {})},
        text=True,
    )
    reports = {target: [] for target in targets}
    for report in map(json.loads, printed.splitlines()):
        reports[report["target"]].append(report)
    for found in reports.values():
        assert {report["launch"] for report in found} == set(LAUNCHES)
    return reports


@pytest.fixture(scope="module")
def reports():
    return compile_for(*TARGETS)


@pytest.mark.parametrize("target", PORTABLE)
def test_the_portable_kernels_compile_to_efficient_code(reports, target):
    for report in reports[target]:
        assert report["spilled"] <= SPILLED_BYTES, report
        assert report["shared"] <= SHARED_BYTES[TARGETS[target].backend], report
        is_attention = report["kernel"] == "attention_kernel"
        assert report["tensor_cores"] == is_attention, report
        if is_attention:
            assert report["vector_loads"], report
            assert report["narrow_loads"] == 0, report


def check_tuned(reports):
    for report in reports:
        assert report["spilled"] <= SPILLED_BYTES, report
        assert report["shared"] <= HOPPER_SHARED_BYTES, report
        if report["kernel"] == "attention_kernel":
            assert report["tuned"], report
            assert report["overlaps"], report
            assert report["vector_loads"], report


def test_the_tuned_kernels_compile_to_efficient_code(reports):
    check_tuned(reports["hopper"])


@pytest.mark.releases
@pytest.mark.parametrize("version", TUNED_TRITON_VERSIONS)
def test_so_they_do_with_each_triton_that_they_claim(version, tmp_path):
    install = ["install", "--quiet", "--no-deps", "--target", tmp_path, f"triton=={version}.*"]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    check_tuned(compile_for("hopper", path=tmp_path)["hopper"])
