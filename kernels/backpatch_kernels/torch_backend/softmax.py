"""Attention for one block of queries, folded over its keys a chunk at a time.

Tensors have a leading axis of KV heads, or none for a single head: ``mm`` reads a strided operand
such as MLA's values in place, where ``bmm`` copies it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

_LN2 = math.log(2)
_FEW_ROWS = 32
# With AMX, oneDNN may read a left operand's rows up to a multiple of this, and multiplies the
# excess by zero. A NaN in the next row would spread.
_AMX_STEP = 32
_LOWEST = torch.finfo(torch.float32).min


class Chunk(NamedTuple):
    keys: Tensor
    values: Tensor | None = None  # None for the leading columns of the keys.
    hidden: Tensor | None = None  # [rows, keys]: the pairs that do not attend.


def attend(
    q: Tensor, chunks: Iterator[Chunk], scale: float, value_dim: int, softcap: float | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Float32 output, LSE and largest logit of each row of ``q``. Every row must see a key."""
    # Always a copy, as the alignment of an operand can change the order of a matmul's sums.
    q = q.to(_matmul_dtype(q), memory_format=torch.contiguous_format, copy=True)
    out, total, peak = _fold(q, next(chunks), scale, value_dim, softcap, None)
    out = out.float()
    for chunk in chunks:
        more_out, more_total, new_peak = _fold(q, chunk, scale, value_dim, softcap, peak)
        decay = peak.sub_(new_peak).exp2_()
        out.mul_(decay).add_(more_out)
        total, peak = more_total.addcmul_(total, decay), new_peak
    peak *= _LN2
    return out.div_(total), total.log_().add_(peak)[..., 0], peak[..., 0]


def _fold(
    q: Tensor,
    chunk: Chunk,
    scale: float,
    value_dim: int,
    softcap: float | None,
    peak: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor]:
    """A chunk's sums of weighted values and of weights, and the base 2 peak that they are under."""
    keys = chunk.keys.to(q.dtype)
    values = keys[..., :value_dim] if chunk.values is None else chunk.values.to(q.dtype)
    # oneDNN repacks a matmul's right operand. With few rows that is a good part of its time, so
    # the keys go on the left.
    keys_first = q.dtype == torch.bfloat16 and q.shape[-2] <= _FEW_ROWS
    logits = _products(keys, q.mT.contiguous()).mT if keys_first else _products(q, keys.mT)
    if softcap is None:
        logits *= scale / _LN2
    else:
        logits.mul_(scale / softcap).tanh_().mul_(softcap / _LN2)
    if chunk.hidden is not None:
        logits.masked_fill_(chunk.hidden, -math.inf)
    top = _column_max(logits.mT).mT if keys_first else logits.amax(-1, keepdim=True)
    # Finite, as a row may see no key of this chunk, and -inf minus -inf is NaN.
    peak = top.clamp_min_(_LOWEST) if peak is None else top.clamp_min_(peak)
    weights = logits.sub_(peak).exp2_()
    total, weights = weights.sum(-1, keepdim=True), weights.to(q.dtype)
    if q.dtype == torch.bfloat16 and weights.shape[-1] % _AMX_STEP:
        weights.nan_to_num_()  # The total keeps it for its own row.
    return weights @ values, total, peak


def _column_max(narrow: Tensor) -> Tensor:
    """``narrow.amax(-2, keepdim=True)``, through a wider view, which torch can vectorise."""
    *leading, height, width = narrow.shape
    fold = math.gcd(height, 16)
    partial = narrow.reshape(*leading, height // fold, fold * width).amax(-2)
    return partial.view(*leading, fold, width).amax(-2, keepdim=True)


def _products(a: Tensor, b: Tensor) -> Tensor:
    """``a @ b`` in float32."""
    rounded = a @ b
    if rounded.dtype == torch.float32:
        return rounded
    # A bfloat16 matmul sums in float32 but rounds its result to 8 bits, and exp magnifies that.
    # A second one subtracts that result before it rounds, and so yields the next 8 bits.
    products = rounded.float()
    subtract_from_product = rounded.addmm_ if a.dim() == 2 else rounded.baddbmm_
    return products.add_(subtract_from_product(a, b, beta=-1))


def _matmul_dtype(q: Tensor) -> torch.dtype:
    """bfloat16 where the CPU has instructions for it, and otherwise float32."""
    native = q.dtype == torch.bfloat16 and q.is_cpu and has_bfloat16_matmul()
    usable = torch.backends.mkldnn.enabled and q.shape[-1] % _AMX_STEP == 0
    return torch.bfloat16 if native and usable else torch.float32


@cache
def has_bfloat16_matmul() -> bool:
    supported = getattr(torch.cpu, "_is_avx512_bf16_supported", None)
    return supported is not None and supported() and torch._C._has_mkldnn
