"""With fp8 queries and cache, TRITON_ATTN keeps the keys whose softmax weights are small."""

from dataclasses import replace

import pytest
import torch

from vllm_harness.comparison import expect_close, expect_stock_bits
from vllm_harness.triton_ops.release import STOCK
from vllm_harness.triton_ops.unified import DIM, FP8, noise, scored
from vllm_harness.versions import since


# A weight of exp(-7) is too small for fp8, and one of exp(-13) even when scaled by 256.
@pytest.mark.parametrize(("path", "gap"), [("prefill", 7), ("prefill", 13), ("decode", 13)])
def test_faint_keys_count(path, gap):
    # As in many models, the first token draws most of the attention and has no value.
    scores = torch.tensor([0.0, *[-gap] * 29])
    values = (64 * noise(30, DIM)).round()
    values[0] = 0
    step = scored(scores, path, values=values, dtype=FP8)
    # On earlier releases a scale needs the fix fp8-scales.
    step = replace(step, value_scale=2.0 if since("0.22.0") else 1.0)
    expect_close("the output", step.run(), step.expected(), tolerance=0.01)


def test_with_16_bit_queries_the_bits_are_those_of_stock():
    step = scored((4 * noise(30)).round(), "prefill", cache_dtype=FP8)
    built = step.run()
    expect_close("the output", built, step.expected())
    expect_stock_bits(built, step.run(STOCK))
