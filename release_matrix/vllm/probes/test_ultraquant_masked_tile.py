"""In ULTRAQUANT, a tile of which a row sees nothing leaves that row's softmax alone."""

import pytest

from vllm_harness.comparison import expect_close, expect_stock_bits
from vllm_harness.triton_ops.release import STOCK
from vllm_harness.triton_ops.ultraquant import Request

BFLOAT16_WEIGHTS = 0.02


# Tiles hold 32 keys in a prefill and 16 in a decode, where each is a segment of its own.
@pytest.mark.parametrize(
    "request_", [Request(new=9, length=39), Request(new=1, length=40)], ids=["prefill", "decode"]
)
def test_low_scores_after_a_masked_tile(request_):
    expect_close("the output", request_.run(4), request_.expected(4), BFLOAT16_WEIGHTS)


def test_without_a_window_the_bits_are_those_of_stock():
    request = Request(new=9, length=39)
    built = request.run(None)
    expect_close("the output", built, request.expected(None), BFLOAT16_WEIGHTS)
    expect_stock_bits(built, request.run(None, STOCK))
