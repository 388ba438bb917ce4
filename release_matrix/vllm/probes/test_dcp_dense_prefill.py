"""Under DCP, the fused DeepSeek layer gives a dense prefill the keys that other ranks cache."""

import functools

import torch

from backpatch_kernels import paged_mla
from vllm_harness.comparison import expect_close, expect_stock_bits
from vllm_harness.excerpt import Excerpt
from vllm_harness.tier import DEVICE
from vllm_harness.triton_ops.release import BUILD, STOCK
from vllm_harness.triton_ops.unified import noise

KERNELS = "vllm.models.deepseek_v32.common.kernels"
TOKENS, LATENT, ROTARY = 3, 512, 64
WHOLE, SHARD = (0, 1, 2), (0, -1, 1)  # each token's cache slot


@functools.cache
def kernels(root):
    members = {"vllm.utils.torch_utils": {"is_quantized_kv_cache": lambda _: False}}
    return Excerpt(root, [KERNELS], members).module(KERNELS)


@functools.cache
def prepare_keys(slots, root):
    """The rows that a dense prefill reads, and the cache, whose second page is the request's."""
    inputs = noise(TOKENS, LATENT + ROTARY).half().to(DEVICE)
    rows, cache = torch.full_like(inputs, torch.nan), inputs.new_zeros(2, 4, LATENT + ROTARY)
    norm = inputs[:, :LATENT], inputs.new_ones(LATENT), 1e-6
    kernels(root).fused_norm_rope(
        torch.arange(TOKENS, device=DEVICE),
        *norm,
        *norm,
        inputs[:, LATENT:],
        noise(TOKENS, ROTARY).to(DEVICE),
        *[None] * 3,
        1e-6,
        None,
        torch.zeros(TOKENS, 16, dtype=torch.int32, device=DEVICE),
        slot_mapping=torch.tensor(slots, device=DEVICE),
        mla_kv_cache=cache[1:],
        has_indexer=False,
        kv_c_out=rows[:, :LATENT],
        k_pe_out=rows[:, LATENT:],
    )
    return rows.cpu(), cache.cpu()


def attend(rows):
    q, starts = noise(TOKENS, 1, LATENT + ROTARY).half(), torch.tensor([0, TOKENS]).int()
    table = torch.zeros(1, 1).int()
    return paged_mla(q, rows[None], table, starts[1:], scale=0.02, query_starts=starts)[0]


def test_a_rank_attends_as_an_unsharded_one_does():
    rows, unsharded = prepare_keys(SHARD, BUILD)[0], prepare_keys(WHOLE, STOCK)[0]
    expect_close("the dense prefill", attend(rows), attend(unsharded))


def test_the_cache_is_that_of_stock():
    expect_stock_bits(prepare_keys(SHARD, BUILD)[1], prepare_keys(SHARD, STOCK)[1])
