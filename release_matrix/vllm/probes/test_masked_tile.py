"""In TRITON_ATTN, a tile of which a row sees nothing leaves that row's softmax alone."""

from dataclasses import replace

import pytest

from vllm_harness.comparison import expect_close, expect_stock_bits
from vllm_harness.triton_ops.release import STOCK
from vllm_harness.triton_ops.unified import noise, scored


def windowed(path, mean_score):
    """Tiles hold 16 or 32 keys. The window has left the first 32 for the later queries only."""
    return replace(scored(mean_score + noise(39), path), window=4)


@pytest.mark.parametrize(("path", "mean_score"), [("prefill", -20), ("decode", -60_000)])
def test_low_scores_after_a_masked_tile(path, mean_score):
    # Against a maximum of 0, weights vanish in float16 by -20, and in any type by -120.
    step = windowed(path, mean_score)
    expect_close("the output", step.run(), step.expected())


def test_a_speculative_decode():
    # From 0.32.0 it runs in segments, and the first is fully masked for the last token.
    step = windowed("prefill", -60_000)
    step = replace(step, q=step.q[:8])
    expect_close("the output", step.run(), step.expected())


def test_without_a_window_the_bits_are_those_of_stock():
    step = scored(noise(39) - 20, "prefill")
    built = step.run()
    expect_close("the output", built, step.expected())
    expect_stock_bits(built, step.run(STOCK))
