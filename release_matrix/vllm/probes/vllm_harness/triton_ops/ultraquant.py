"""ULTRAQUANT's attention kernels, over a cache of fp4 codes with one exponent for 32 of them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from backpatch_kernels import paged_attention

from ..excerpt import Excerpt
from ..tier import DEVICE, ON_GPU
from .release import BUILD, MODULES

DIM, PAGE = 64, 32
_OPS = "vllm.v1.attention.ops"
_KERNELS, _FORMAT = (f"{_OPS}.ultraquant.{name}" for name in ("triton_unified_attention", "format"))
_HELPERS = ("ultraquant.triton_store", "turboquant_soa.triton_turboquant_unified_attention")
_MINUS_SIX, _EXPONENT_BIAS = 15, 127
_LONG_ENOUGH_TO_SPLIT = 1024


@functools.cache
def _excerpt(root: str) -> Excerpt:
    return Excerpt(root, [*MODULES, _KERNELS, _FORMAT, *(f"{_OPS}.{name}" for name in _HELPERS)])


@dataclass(frozen=True)
class Request:
    """One request and KV head. Every score is within 6 of -192, where exp gives 0 in float32."""

    new: int
    length: int
    heads: int = 1

    def launcher(self, window: int | None, root: str) -> Callable[[], Tensor]:
        kernels, layout = (_excerpt(root).module(name) for name in (_KERNELS, _FORMAT))
        codes = self._codes()
        cache = torch.full((*codes.shape[1:-1], layout.slot_size(DIM)), _EXPONENT_BIAS).byte()
        for start, rows in zip((0, layout.v_codes_offset(DIM)), codes):
            cache[..., start : start + DIM // 2] = rows[..., ::2] | rows[..., 1::2] << 4
        return functools.partial(
            kernels.ultraquant_unified_attention,
            *(each.to(DEVICE) for each in (self._queries(), cache, *self._batch())),
            scale=1.0,
            PiT=torch.eye(DIM, device=DEVICE),  # the rotation of the queries
            max_seq_len=max(self.length, _LONG_ENOUGH_TO_SPLIT),
            num_kv_splits=4,
            sliding_window=window,
        )

    def run(self, window: int | None, root: str = BUILD) -> Tensor:
        with nullcontext() if ON_GPU else _float32_products(_excerpt(root).module(_KERNELS)):
            return self.launcher(window, root)().cpu()

    def expected(self, window: int | None) -> Tensor:
        levels = torch.tensor(_excerpt(BUILD).module(_FORMAT).FP4_BITS_TO_VALUE)
        keys, values = levels[self._codes()]
        table, lengths, starts = self._batch()
        q = self._queries().float()
        return paged_attention(
            q, keys, values, table, lengths, scale=1.0, query_starts=starts, window=window
        )[0]

    def _codes(self) -> Tensor:
        shape = (2, -(-self.length // PAGE), PAGE, 1, DIM)
        codes = torch.randint(16, shape, generator=torch.Generator().manual_seed(0))
        codes[0, ..., 0] = _MINUS_SIX
        return codes

    def _queries(self) -> Tensor:
        q = torch.zeros(self.new, self.heads, DIM, dtype=torch.float16)
        q[..., 0], q[..., 1] = 32, 1
        return q

    def _batch(self) -> tuple[Tensor, Tensor, Tensor]:
        table = torch.arange(-(-self.length // PAGE))[None]
        return table.int(), torch.tensor([self.length]).int(), torch.tensor([0, self.new]).int()


def _float32_products(kernels: Any) -> Any:
    """Triton's interpreter has no product of fp4 or bfloat16 numbers."""
    tl, decode = kernels.tl, kernels._ultraquant_fp4_decode_arith

    def dot(left: Any, right: Any, **_: object) -> Any:
        return tl.sum(left.to(tl.float32)[:, :, None] * right.to(tl.float32)[None, :, :], 1)

    def dot_scaled(
        q: Any, _scales: None, _format: str, packed: Any, *_: object, **__: object
    ) -> Any:
        pairs = tl.trans(packed).to(tl.int32)  # Every exponent in the cache is 0.
        return dot(q, tl.trans(tl.interleave(decode(pairs & 15), decode(pairs >> 4))))

    return mock.patch.multiple(tl, dot=dot, dot_scaled=dot_scaled)
