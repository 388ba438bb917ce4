"""On a GPU, one request's NaN must not reach another through FA3 paged prefill."""

import pytest

from flashinfer_harness.batches import PrefillBatch, Shape
from flashinfer_harness.gpu_build import kernels_of_this_gpu, prefill_side_by_side
from flashinfer_harness.stale_memory import assert_nan_stays_in_its_request, assert_no_nan

if "fa3" not in kernels_of_this_gpu():
    pytest.skip("FA3 needs a Hopper GPU", allow_module_level=True)

# A KV tile has 96 rows. The kernel sees only a list of tokens, whatever the page size.
SHAPES = {
    "one-tile": Shape((3, 1), (37, 5), page_size=1, heads=1),
    "three-tiles": Shape((150, 2), (200, 250), page_size=1, heads=4),
    "whole-tiles": Shape((3, 1), (192, 96), page_size=1, heads=1),  # the bug cannot show
}


@pytest.fixture(scope="module")
def builds():
    return prefill_side_by_side()


@pytest.mark.parametrize("shape", SHAPES)
def test_nan_stays_in_its_request(builds, shape):
    assert_nan_stays_in_its_request(builds.build, SHAPES[shape])


@pytest.mark.parametrize(("requests", "queries"), [(4, 2000), (64, 16)])
def test_a_clean_batch_in_a_graph_is_unchanged(builds, requests, queries, record_property):
    shape = Shape((queries,) * requests, (2000,) * requests, page_size=1, heads=32)
    batch = PrefillBatch(shape, device="cuda")
    out = builds.build.attend("fa3", batch).out
    assert_no_nan(out, "stale shared memory")
    batch.assert_correct(out)
    timing = builds.compare_with_stock("fa3", batch)
    record_property("measured", f"{requests} x {queries} queries, {timing}")
