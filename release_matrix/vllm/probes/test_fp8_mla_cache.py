"""Both model runners give sparse MLA's packed fp8 cache the shape that its kernels read."""

import pytest
import torch

from backpatch_kernels import pack_fp8_rows, sparse_mla
from vllm_harness.cache_views import RUNNERS, cache_of_one_layer
from vllm_harness.comparison import expect_close
from vllm_harness.triton_ops.release import BUILD, STOCK
from vllm_harness.triton_ops.unified import noise


@pytest.mark.parametrize("runner", RUNNERS)
def test_the_cache_holds_packed_rows(runner):
    cache = cache_of_one_layer(BUILD, runner, "fp8_ds_mla")
    rows = pack_fp8_rows(noise(*cache.shape[:2], 576))
    q, slots = noise(1, 2, 576).bfloat16(), torch.tensor([[0, 63, 64, 127]]).int()
    out, expected = (sparse_mla(q, each, slots)[0] for each in (cache.copy_(rows), rows))
    expect_close("attention over the cache", out, expected)


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("cache_type", ["auto", "fp8"])
def test_other_caches_are_those_of_stock(runner, cache_type):
    built, stock = (cache_of_one_layer(root, runner, cache_type) for root in (BUILD, STOCK))
    assert (built.shape, built.stride(), built.dtype) == (stock.shape, stock.stride(), stock.dtype)
