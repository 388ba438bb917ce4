"""Hostile batches: shuffled pages, NaN in every unowned slot, garbage in unused table entries."""

from __future__ import annotations

import dataclasses
import itertools
import math

import torch
from hypothesis import HealthCheck, Phase, settings

from backpatch_kernels import paged_attention, paged_mla, plan_splits
from tests.kernels import reference

GARBAGE = 2**31 - 1


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        phases=[Phase.generate],  # Shrinking takes minutes in the interpreter.
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def ints(values):
    return torch.tensor(values, dtype=torch.int32)


@dataclasses.dataclass(frozen=True)
class Batch:
    """The arguments of ``paged_attention``, or without ``v_cache`` those of ``paged_mla``."""

    q: torch.Tensor
    k_cache: torch.Tensor
    v_cache: torch.Tensor | None
    block_table: torch.Tensor
    seq_lens: torch.Tensor
    query_starts: torch.Tensor | None

    @property
    def values(self):
        return self.k_cache[..., :512] if self.v_cache is None else self.v_cache

    @property
    def scale(self):
        return 1.5 / math.sqrt(self.q.shape[2])

    def replace(self, **changes):
        return dataclasses.replace(self, **changes)

    def with_caches(self, change):
        values = None if self.v_cache is None else change(self.v_cache)
        return self.replace(k_cache=change(self.k_cache), v_cache=values)

    def plan(self, **options):
        """With ``splits=None``, no plan: the balanced schedule."""
        if options == {"splits": None}:
            return None
        tokens, heads, _ = self.q.shape
        return plan_splits(tokens=tokens, heads=heads, value_dim=self.values.shape[3], **options)

    def run(self, backend, **options):
        options.update(scale=self.scale, query_starts=self.query_starts, backend=backend)
        tables = self.block_table, self.seq_lens
        if self.v_cache is None:
            return paged_mla(self.q, self.k_cache[:, :, 0], *tables, **options)
        return paged_attention(self.q, self.k_cache, self.v_cache, *tables, **options)

    def exact(self, causal=True, **options):
        return reference.paged(
            *(self.q, self.k_cache, self.values, self.block_table, self.seq_lens),
            scale=self.scale,
            query_starts=self.query_starts,
            causal=causal,
            **options,
        )

    def check(self, backend, *, plan=None, **mask):
        state = self.run(backend, plan=plan, **mask)
        reference.assert_matches(state, self.exact(**mask), self.q.dtype)
        return state


def make_batch(
    seq_lens,
    query_lens=None,
    *,
    mla=False,
    heads=4,
    kv_heads=2,
    dim=32,
    value_dim=None,
    page=16,
    dtype=torch.bfloat16,
):
    """Page 0 belongs to no request."""
    if mla:
        kv_heads, dim = 1, 576
    needed = [math.ceil(length / page) for length in seq_lens]
    free = iter((1 + torch.randperm(sum(needed) + 1)).tolist())
    table = torch.full((len(needed), max(needed, default=0) + 1), GARBAGE, dtype=torch.int32)
    owned = torch.zeros(sum(needed) + 2, page, 1, 1, dtype=torch.bool)
    for request, length in enumerate(seq_lens):
        for column in range(needed[request]):
            table[request, column] = number = next(free)
            owned[number, : length - column * page] = True

    def cache(width):
        return torch.randn(len(owned), page, kv_heads, width).where(owned, math.nan).to(dtype)

    starts = None if query_lens is None else ints([0, *itertools.accumulate(query_lens)])
    q = torch.randn(len(seq_lens) if starts is None else sum(query_lens), heads, dim).to(dtype)
    values = None if mla else cache(value_dim or dim)
    return Batch(q, cache(dim), values, table, ints(seq_lens), starts)


def at_far_end(cache):
    """A cache that ends with these pages, past element 2^31, and the number of the first.

    The rest is never touched, so on a CPU it takes no memory.
    """
    first = 2**31 // cache[0].numel() + 1
    large = cache.new_empty((first + len(cache), *cache.shape[1:]))
    large[first:] = cache
    return large, first


def between_layers(cache):
    """As one layer of a cache whose pages hold every layer."""
    return torch.stack([torch.full_like(cache, 127), cache], 1)[:, 1]


def reordered(*axes):
    """With these axes outermost to innermost in memory."""
    inverse = [axes.index(axis) for axis in range(len(axes))]
    return lambda cache: cache.permute(axes).contiguous().permute(inverse)
