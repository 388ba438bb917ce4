"""A batch's seeded data, its paged cache on each rank, and the answer that it should give."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from math import ceil

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

import backpatch_kernels as kernels

from .config import PAGE_SIZE, Heads
from .spans import offsets, slots_of

SCALE = 0.125


@dataclass(frozen=True)
class Batch:
    query_lens: tuple[int, ...]
    kv_lens: tuple[int, ...]
    shared_prefix: int = 0  # Above 0, the step takes the cascade path.


def skewed(tokens: int, *, shared_prefix: int = 0) -> Batch:
    """One long decode, six short ones and a prefill.

    The scheduler wants many splits for the long request, while the prefill's many rows make
    the kernel's heuristic allocate few.
    """
    query_lens = (1,) * 7 + (tokens - 7,)
    kv_lens = (4000, *range(3, 9), tokens - 7)
    return Batch(query_lens, tuple(shared_prefix + n for n in kv_lens), shared_prefix)


@dataclass(frozen=True)
class Shard:
    """What one rank holds."""

    query: Tensor
    new: Tensor  # The step's own keys and values: [2, tokens, kv_heads, dim], or MLA's [1, ...].
    cache: Tensor  # [2 or 1, pages, page, kv_heads, dim]
    table: Tensor
    new_slots: Tensor  # -1 where another rank keeps the token.


@functools.cache
def _noise(heads: Heads) -> Tensor:
    shape = (1 if heads.mla else 2, 5000, heads.kv, heads.dim)
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).bfloat16()


def _history(batch: Batch, heads: Heads, request: int) -> Tensor:
    """A request's keys and values. After the shared prefix, each starts elsewhere in the noise."""
    positions = torch.arange(batch.kv_lens[request])
    positions[batch.shared_prefix :] += 50 * request
    return _noise(heads)[:, positions % _noise(heads).shape[1]]


@functools.lru_cache(maxsize=8)
def shard(batch: Batch, heads: Heads, rank: int = 0, ranks: int = 1) -> Shard:
    """DCP deals positions to the ranks in turn. Pages are shuffled, and unused slots hold NaN."""
    generator = torch.Generator().manual_seed(rank)
    query = torch.randn(sum(batch.query_lens), heads.query, heads.dim, generator=generator)
    counts = [ceil(length / (ranks * PAGE_SIZE)) for length in batch.kv_lens]
    tables = torch.randperm(sum(counts), generator=generator).split_with_sizes(counts)
    shape = (len(_noise(heads)), sum(counts), PAGE_SIZE, heads.kv, heads.dim)
    cache = torch.full(shape, torch.nan, dtype=torch.bfloat16)
    new, new_slots = [], []
    for request, (pages, queries) in enumerate(zip(tables, batch.query_lens)):
        history = _history(batch, heads, request)
        owned = history[:, rank::ranks]
        slots = torch.full((history.shape[1],), -1)
        slots[rank::ranks] = slots_of(pages, PAGE_SIZE, owned.shape[1])
        cache.flatten(1, 2)[:, slots[rank::ranks]] = owned
        new.append(history[:, -queries:])
        new_slots.append(slots[-queries:])
    table = pad_sequence(list(tables), batch_first=True).int()
    return Shard(query.bfloat16(), torch.cat(new, 1), cache, table, torch.cat(new_slots))


@functools.cache
def expected(batch: Batch, heads: Heads, window: int | None, rank: int, ranks: int) -> Tensor:
    """A rank's output by the shared kernels, in one call: no splits, cascade or sharding."""
    query, whole = shard(batch, heads, rank, ranks).query, shard(batch, heads)
    layout = whole.table, torch.tensor(batch.kv_lens, dtype=torch.int32)
    starts = offsets(batch.query_lens)
    if heads.mla:
        latents = whole.cache[0, :, :, 0]
        return kernels.paged_mla(query, latents, *layout, scale=SCALE, query_starts=starts)[0]
    keys, values = whole.cache
    return kernels.paged_attention(
        query, keys, values, *layout, scale=SCALE, query_starts=starts, window=window
    )[0]
