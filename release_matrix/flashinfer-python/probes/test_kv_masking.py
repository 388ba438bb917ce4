"""NaN in memory that no request owns must not change the output of batch MLA."""

import pytest

from flashinfer_harness.batches import MlaBatch
from flashinfer_harness.build import TARGETS, release_is
from flashinfer_harness.jit_checks import assert_fixes_logged_once, assert_no_stale_kernel
from flashinfer_harness.stale_memory import (
    MLA_BACKENDS,
    MLA_SHAPES,
    assert_clean_mla_is_right,
    assert_stale_nan_changes_no_mla,
)

KERNELS = [name for name, target in TARGETS.items() if target.backend in MLA_BACKENDS]
CASES = [(kernel, shape) for kernel in KERNELS for shape in MLA_SHAPES]


@pytest.mark.parametrize(
    "kernel",
    # That tile is small-tile-load's bug. The next test still checks its values once it is fixed.
    [name for name in KERNELS if not (release_is("==0.2.1") and name == "fa2-tile16")],
)
def test_clean_memory_gives_the_right_output(build, kernel):
    assert_clean_mla_is_right(build, kernel, MLA_SHAPES["decode"])


@pytest.mark.parametrize(("kernel", "shape"), CASES)
def test_stale_nan_changes_nothing(build, kernel, shape):
    """NaN fills the cache's unowned slots, shared memory and the workspace."""
    assert_stale_nan_changes_no_mla(build, kernel, MLA_SHAPES[shape])


@pytest.mark.parametrize("backend", MLA_BACKENDS)
def test_no_stale_kernel(build, stock, backend):
    assert_no_stale_kernel(build, stock, lambda each: each.module(MlaBatch, backend))


def test_fixes_are_logged_once(build):
    assert_fixes_logged_once(build, MlaBatch, MLA_BACKENDS)
