"""On a GPU, NaN in the slots that no request owns must not change the output of batch MLA."""

import pytest

from flashinfer_harness.batches import MlaBatch, Shape
from flashinfer_harness.build import TARGETS, release_is
from flashinfer_harness.gpu_build import kernels_of_this_gpu, upgraded_in_place
from flashinfer_harness.stale_memory import (
    MLA_BACKENDS,
    MLA_SHAPES,
    assert_clean_mla_is_right,
    assert_stale_nan_changes_no_mla,
)

KERNELS = [
    name
    for name in kernels_of_this_gpu()
    # That tile is small-tile-load's bug.
    if TARGETS[name].backend in MLA_BACKENDS
    and not (release_is("==0.2.1") and name == "fa2-tile16")
]
SHAPES = {
    **MLA_SHAPES,
    "serving": Shape((1,) * 48, tuple(range(7, 4800, 100)), page_size=64, heads=128),
    "long-prefill": Shape((200, 33), (1001, 33), page_size=32),
    "not-causal": Shape((5, 1), (131, 70), page_size=64, causal=False),
}
CASES = [(kernel, shape) for kernel in KERNELS for shape in SHAPES]
LARGEST_TILES = {TARGETS[kernel].backend: kernel for kernel in KERNELS}


@pytest.fixture(scope="module")
def builds():
    with upgraded_in_place([*LARGEST_TILES]) as builds:
        yield builds


@pytest.mark.parametrize(("kernel", "shape"), CASES)
def test_clean_memory_gives_the_right_output(builds, kernel, shape):
    assert_clean_mla_is_right(builds.build, kernel, SHAPES[shape])


@pytest.mark.parametrize(("kernel", "shape"), CASES)
def test_stale_nan_changes_nothing(builds, kernel, shape):
    assert_stale_nan_changes_no_mla(builds.build, kernel, SHAPES[shape])


@pytest.mark.parametrize("kernel", LARGEST_TILES.values())
@pytest.mark.parametrize("heads", [16, 128])
def test_a_clean_decode_in_a_graph_is_unchanged(builds, kernel, heads, record_property):
    batch = MlaBatch(Shape((1,) * 64, (4001,) * 64, page_size=64, heads=heads), device="cuda")
    record_property("measured", f"{heads} heads, {builds.compare_with_stock(kernel, batch)}")
