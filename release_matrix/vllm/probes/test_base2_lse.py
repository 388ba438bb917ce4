"""FlashInfer's base-2 LSE is converted before vLLM merges by it in natural log."""

import pytest

from vllm_harness.comparison import expect_close
from vllm_harness.flashinfer_calls import DIM, attend, dcp_decode, dcp_prefill, mla_prefill
from vllm_harness.tier import DEVICE, ON_GPU
from vllm_harness.triton_ops.unified import noise
from vllm_harness.versions import since

HEADS = 2
# The real TRT-LLM kernel needs Blackwell.
MLA_KERNELS = ["flashinfer", "trtllm_ragged"] if since("0.11.1") and not ON_GPU else ["flashinfer"]


def request(new, kv_heads):
    """The queries, the keys and values of 8 earlier tokens and the new ones, and the answer."""
    rows = noise(3, 8 + new, HEADS, DIM).half()
    q, kv = rows[0, :new], rows[1:, :, :kv_heads]
    return q.to(DEVICE), kv.to(DEVICE), attend(q, *kv, causal=True)[0]


@pytest.mark.parametrize("kernel", MLA_KERNELS)
def test_an_mla_prefill_with_cached_context(kernel):
    q, kv, expected = request(3, HEADS)
    expect_close("the merged output", mla_prefill(q, kv, kernel)(), expected)


if since("0.11.1"):

    @pytest.mark.parametrize("comm", ["ag_rs", "a2a"] if since("0.18.0") else ["ag_rs"])
    def test_a_dcp_prefill_with_cached_context(comm):
        q, kv, expected = request(2, 1)
        expect_close("the merged output", dcp_prefill(q, kv, HEADS, comm), expected)


# From 0.12.0 the merge across ranks takes base 2.
if since("0.11.1") and not since("0.12.0") and not ON_GPU:

    def test_a_dcp_decode():
        q, kv, expected = request(1, 1)
        expect_close("the merged output", dcp_decode(q, kv, HEADS), expected)
