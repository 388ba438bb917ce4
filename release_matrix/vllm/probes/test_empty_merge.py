"""The Triton merge of two parts gives `(0, -inf)` where neither has a key."""

import pytest
import torch

from backpatch_kernels import merge_states
from vllm_harness.comparison import expect_close, expect_stock_bits
from vllm_harness.tier import DEVICE
from vllm_harness.triton_ops.release import BUILD, STOCK, ops
from vllm_harness.triton_ops.unified import noise

INF = torch.inf


def parts(*lse_pairs):
    """A token of one head for each pair. 20 is a head size that the compiled merge refuses."""
    lses = torch.tensor(lse_pairs).T[:, :, None].contiguous()
    return noise(2, len(lse_pairs), 1, 20).half().masked_fill(lses.isinf()[..., None], 0), lses


def merge(outs, lses, root=BUILD):
    outs, lses = outs.to(DEVICE), lses.mT.contiguous().to(DEVICE)
    out, lse = torch.empty_like(outs[0]), torch.empty_like(lses[0])
    ops("triton_merge_attn_states", root).merge_attn_states(
        out, outs[0], lses[0], outs[1], lses[1], lse
    )
    return out.cpu(), lse.T.cpu()


# FlashAttention 3 marks an empty row by -inf, and FlashAttention 2 by +inf.
@pytest.mark.parametrize("empty", [(-INF, -INF), (INF, INF), (INF, -INF)], ids=str)
def test_two_empty_parts(empty):
    outs, lses = parts(empty, (0.5, -1.0))
    (out, lse), (expected_out, expected_lse) = merge(outs, lses), merge_states(outs, lses)
    expect_close("the output", out, expected_out)
    torch.testing.assert_close(lse, expected_lse, msg=f"the LSE is {lse.tolist()}")


def test_other_rows_have_the_bits_of_stock():
    outs, lses = parts((0.5, -1.0), (-INF, 2.0), (-300.0, INF), (-200.0, -201.0))
    built = merge(outs, lses)
    expect_close("the output", built[0], merge_states(outs, lses)[0])
    for ours, stock in zip(built, merge(outs, lses, STOCK)):
        expect_stock_bits(ours, stock)
