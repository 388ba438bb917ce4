"""Under DCP, the block tables that the model runner builds anew deal tokens out in runs."""

import pytest
import torch

from backpatch_kernels import merge_states, paged_attention
from vllm_harness.block_tables import Layout
from vllm_harness.comparison import expect_close, expect_stock_bits
from vllm_harness.triton_ops.release import BUILD, STOCK
from vllm_harness.triton_ops.unified import noise
from vllm_harness.versions import since

TOKENS, DIM = 75, 16
LAYOUTS = {"split blocks": Layout(block_size=32, kernel_block_size=16, interleave=8)}
if since("0.18.0"):
    LAYOUTS["the back end's block size"] = Layout(32, 32, interleave=32)


def attend(cache, table, length):
    keys, values = cache
    return paged_attention(noise(1, 2, DIM), keys, values, table, torch.tensor([length]).int())


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_the_ranks_read_what_they_cached(layout):
    tokens = noise(2, TOKENS, 1, DIM)
    owners = torch.arange(TOKENS) // layout.interleave % layout.ranks  # as the back ends count
    parts = []
    for rank in range(layout.ranks):
        table, slots = layout.place(BUILD, rank, TOKENS)
        cache = torch.zeros(2, int(table.max()) + 1, layout.kernel_block_size, 1, DIM)
        cache.flatten(1, 2)[:, slots[slots >= 0]] = tokens[:, slots >= 0]
        parts.append(attend(cache, table, int((owners == rank).sum())))
    merged, _ = merge_states(*map(torch.stack, zip(*parts)))
    expected, _ = attend(tokens[:, None], torch.zeros(1, 1).int(), TOKENS)
    expect_close("the ranks' attention", merged, expected)


@pytest.mark.parametrize("layout", [Layout(32, 16, 1), Layout(32, 16, 32, ranks=1)], ids=str)
def test_without_an_interleave_or_dcp_the_slots_are_those_of_stock(layout):
    expect_stock_bits(*(layout.place(root, 0, TOKENS)[1] for root in (BUILD, STOCK)))


if BUILD != STOCK and not since("0.26.0"):

    def test_a_run_that_crosses_kernel_blocks_is_refused():
        with pytest.raises(ValueError, match="block size, 16, but it is 32"):
            Layout(32, 16, interleave=32).place(BUILD, 0, TOKENS)
