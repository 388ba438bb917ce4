"""TRITON_ATTN's soft cap holds for a score of any size."""

from dataclasses import replace

import pytest
import torch

from vllm_harness.comparison import expect_close, expect_stock_bits
from vllm_harness.triton_ops.release import STOCK
from vllm_harness.triton_ops.unified import PATHS, noise, scored

CAP = 30.0


def capped(path, scores):
    return replace(scored(scores, path), softcap=CAP)


@pytest.mark.parametrize("path", PATHS)
def test_a_huge_score_saturates(path):
    # At 87 the exponential is finite, and its product with the cap is not.
    scores = noise(12) * CAP
    scores[:5] = torch.tensor([87, 100, 2000, -100, -2000]) * CAP
    step = capped(path, scores)
    expect_close("the output", step.run(), step.expected())


def test_ordinary_scores_give_the_bits_of_stock():
    step = capped("prefill", noise(30) * CAP)
    built = step.run()
    expect_close("the output", built, step.expected())
    expect_stock_bits(built, step.run(STOCK))
