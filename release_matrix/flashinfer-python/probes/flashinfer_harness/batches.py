"""Seeded batches for MLA, and what the shared `paged_mla` makes of them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import accumulate

import torch
from torch.nn.utils.rnn import pad_sequence

from backpatch_kernels import paged_mla

LATENT, ROPE = 512, 64
SCALE = 192**-0.5


@dataclass(frozen=True)
class Shape:
    query_lens: tuple[int, ...]
    kv_lens: tuple[int, ...]
    page_size: int
    heads: int = 16


class Batch:
    """Requests on shuffled pages. Page 0 is nobody's: it is where a masked load points."""

    def __init__(self, shape: Shape, *, stale: float = 0.0) -> None:
        """`stale` fills every slot that no request owns, and the kernel's workspace."""
        self.shape = shape
        self.stale = stale
        random = torch.Generator().manual_seed(0)
        counts = [math.ceil(length / shape.page_size) for length in shape.kv_lens]
        self.pages = (1 + torch.randperm(sum(counts), generator=random)).int()
        self.page_starts = _offsets(counts)
        self.query_starts = _offsets([*shape.query_lens])
        self.kv_lens = torch.tensor(shape.kv_lens, dtype=torch.int32)
        self.table = pad_sequence([*torch.split(self.pages, counts)], batch_first=True)

        width = LATENT + ROPE
        self.q = torch.randn(sum(shape.query_lens), shape.heads, width, generator=random).half()
        self.cache = torch.full((1 + sum(counts), shape.page_size, width), stale).half()
        for pages, length in zip(self.table, shape.kv_lens):
            tokens = torch.arange(length)
            slots = pages[tokens // shape.page_size], tokens % shape.page_size
            self.cache[slots] = torch.randn(length, width, generator=random).half()

    def assert_correct(self, out: torch.Tensor) -> None:
        expected, _ = paged_mla(
            self.q,
            self.cache,
            self.table,
            self.kv_lens,
            scale=SCALE,
            query_starts=self.query_starts,
            backend="torch",
        )
        error = (out.float() - expected.float()).abs().max().item()
        # Two steps of fp16 at the largest outputs, which are about 4.
        assert error < 4e-3, f"the output differs from paged_mla by {error:.3g}"


def _offsets(counts: list[int]) -> torch.Tensor:
    return torch.tensor([0, *accumulate(counts)], dtype=torch.int32)
