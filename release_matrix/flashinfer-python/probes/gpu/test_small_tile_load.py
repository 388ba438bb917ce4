"""On a GPU, the 16-row KV tile must compute attention like the larger ones."""

import pytest

from flashinfer_harness.build import TARGETS
from flashinfer_harness.gpu_build import kernels_of_this_gpu, upgraded_in_place
from flashinfer_harness.stale_memory import MLA_SHAPES, assert_clean_mla_is_right

TILES = [name for name in kernels_of_this_gpu() if TARGETS[name].backend == "fa2"]


@pytest.fixture(scope="module")
def builds():
    with upgraded_in_place(["fa2"]) as builds:
        yield builds


@pytest.mark.parametrize("kernel", TILES)
@pytest.mark.parametrize("shape", MLA_SHAPES)
def test_every_tile_gives_the_right_output(builds, kernel, shape):
    assert_clean_mla_is_right(builds.build, kernel, MLA_SHAPES[shape])
