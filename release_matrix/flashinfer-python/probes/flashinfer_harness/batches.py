"""Seeded batches, how FlashInfer is given them, and what the shared kernels make of them."""

from __future__ import annotations

import abc
import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, ClassVar

import torch
from torch.nn.utils.rnn import pad_sequence

from backpatch_kernels import paged_attention, paged_mla

Step = Callable[[], torch.Tensor]


@dataclass(frozen=True)
class Shape:
    query_lens: tuple[int, ...]
    kv_lens: tuple[int, ...]
    page_size: int
    heads: int = 16
    causal: bool = True
    spare_entries: int = 0  # how far the memory of the page list goes on past its end


class Batch(abc.ABC):
    """Requests on shuffled pages. Page 0 is nobody's: it is where a masked load points."""

    reference: ClassVar[str]
    query_width: ClassVar[int]
    slot: ClassVar[tuple[int, ...]]  # the shape of one token in the cache

    def __init__(self, shape: Shape, *, stale: float = 0.0, device: str = "cpu") -> None:
        """`stale` fills every slot that no request owns."""
        self.shape = shape
        self.stale = stale
        random = torch.Generator(device).manual_seed(0)
        counts = [math.ceil(length / shape.page_size) for length in shape.kv_lens]
        pages = (1 + torch.randperm(sum(counts), generator=random, device=device)).int()
        self.pages = torch.cat([pages, pages.new_zeros(shape.spare_entries)])[: len(pages)]
        self.page_starts = _integers([0, *accumulate(counts)], device)
        self.query_starts = _integers([0, *accumulate(shape.query_lens)], device)
        self.kv_lens = _integers([*shape.kv_lens], device)
        self.table = pad_sequence([*torch.split(self.pages, counts)], batch_first=True)

        def normal(*size: int) -> torch.Tensor:
            return torch.randn(size, generator=random, device=device).half()

        self.q = normal(sum(shape.query_lens), shape.heads, self.query_width)
        self.cache = self.q.new_full((1 + sum(counts), shape.page_size, *self.slot), stale)
        for request, length in enumerate(shape.kv_lens):
            self.cache[self.slots_of(request)] = normal(length, *self.slot)

    def slots_of(self, request: int) -> tuple[torch.Tensor, torch.Tensor]:
        tokens = torch.arange(self.shape.kv_lens[request], device=self.table.device)
        return self.table[request, tokens // self.shape.page_size], tokens % self.shape.page_size

    @abc.abstractmethod
    def plan(self, flashinfer: Any, backend: str, workspace: torch.Tensor) -> Step:
        """Plan the batch with the release's wrapper. The result runs it."""

    @abc.abstractmethod
    def expected(self) -> torch.Tensor: ...

    def assert_correct(self, out: torch.Tensor, first_token: int = 0) -> None:
        error = (out.float() - self.expected().float())[first_token:].abs().max().item()
        # Two steps of fp16 at the largest outputs, which are about 4.
        assert error < 4e-3, f"the output differs from {self.reference} by {error:.3g}"

    def _reference_options(self) -> dict[str, Any]:
        return {"query_starts": self.query_starts, "causal": self.shape.causal, "backend": "torch"}


class MlaBatch(Batch):
    reference = "paged_mla"
    query_width = 576
    slot = (576,)
    _LATENT, _ROPE = 512, 64
    _SCALE = 192**-0.5

    def plan(self, flashinfer: Any, backend: str, workspace: torch.Tensor) -> Step:
        wrapper = flashinfer.mla.BatchMLAPagedAttentionWrapper(workspace, backend=backend)
        wrapper.plan(
            self.query_starts,
            self.page_starts,
            self.pages,
            self.kv_lens,
            num_heads=self.shape.heads,
            head_dim_ckv=self._LATENT,
            head_dim_kpe=self._ROPE,
            page_size=self.shape.page_size,
            causal=self.shape.causal,
            sm_scale=self._SCALE,
            q_data_type=self.q.dtype,
            kv_data_type=self.cache.dtype,
        )
        parts = [self._LATENT, self._ROPE]
        q, cache = (torch.split(each, parts, -1) for each in (self.q, self.cache))
        return lambda: wrapper.run(*q, *cache)

    def expected(self) -> torch.Tensor:
        tensors = self.q, self.cache, self.table, self.kv_lens
        return paged_mla(*tensors, scale=self._SCALE, **self._reference_options())[0]


class PrefillBatch(Batch):
    """Ordinary attention on one KV head."""

    reference = "paged_attention"
    query_width = 128
    slot = (2, 1, 128)

    @property
    def keys_and_values(self) -> tuple[torch.Tensor, torch.Tensor]:
        return self.cache[:, :, 0].contiguous(), self.cache[:, :, 1].contiguous()

    def plan(self, flashinfer: Any, backend: str, workspace: torch.Tensor) -> Step:
        wrapper = flashinfer.BatchPrefillWithPagedKVCacheWrapper(workspace, backend=backend)
        wrapper.plan(
            self.query_starts,
            self.page_starts,
            self.pages,
            (self.kv_lens - 1) % self.shape.page_size + 1,
            num_qo_heads=self.shape.heads,
            num_kv_heads=1,
            head_dim_qk=self.query_width,
            page_size=self.shape.page_size,
            causal=self.shape.causal,
            q_data_type=self.q.dtype,
        )
        cache = self.keys_and_values
        return lambda: wrapper.run(self.q, cache)

    def expected(self) -> torch.Tensor:
        tensors = self.q, *self.keys_and_values, self.table, self.kv_lens
        scale = self.query_width**-0.5
        return paged_attention(*tensors, scale=scale, **self._reference_options())[0]


def _integers(values: list[int], device: str) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.int32, device=device)
