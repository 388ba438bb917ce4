"""TRITON_ATTN applies an fp8 cache's scales once, whether or not the queries are fp8."""

from dataclasses import replace

import pytest
import torch

from vllm_harness.comparison import expect_close, expect_stock_bits
from vllm_harness.triton_ops.release import STOCK
from vllm_harness.triton_ops.unified import FP8, PATHS, noise, scored

LN2 = 0.693147


def scaled(path, query_dtype):
    # Weights that are powers of two lose nothing in fp8, so only the scales are in question.
    step = scored(noise(39).round(), path, dtype=query_dtype, cache_dtype=FP8)
    return replace(step, scale=2 * LN2, key_scale=0.5, value_scale=4.0)


@pytest.mark.parametrize("path", PATHS)
def test_with_fp8_queries(path):
    step = scaled(path, FP8)
    expect_close("the output", step.run(), step.expected())


def test_with_16_bit_queries_the_bits_are_those_of_stock():
    step = scaled("prefill", torch.float16)
    built = step.run()
    expect_close("the output", built, step.expected())
    expect_stock_bits(built, step.run(STOCK))
