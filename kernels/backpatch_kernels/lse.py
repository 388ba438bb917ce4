"""Adapters between our log-sum-exp and those of other attention libraries.

Ours is float32, in natural log, ``[tokens, heads]``, with -inf for an empty row. Every ``from_``
adapter reads an infinity of either sign as an empty row, so it suits every version of its library.
Results are new, contiguous tensors.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor

from .checks import expect_at_least, expect_tensor

_FLOAT32 = (torch.float32,)
_LN2 = math.log(2)


def from_flash_attention(lse: Tensor) -> Tensor:
    """From FlashAttention's ``[heads, tokens]`` (varlen) or ``[batch, heads, length]``."""
    if isinstance(lse, Tensor) and lse.dim() == 3:
        return from_flashmla_decode(lse)
    expect_tensor("lse", lse, _FLOAT32, None, heads=None, tokens=None)
    return _convert(lse.T, 1, -math.inf)


def to_flash_attention(lse: Tensor, *, batch: int | None = None, version: int = 2) -> Tensor:
    """To ``[heads, tokens]``, or ``[batch, heads, length]`` given ``batch``.

    An empty row is +inf in FlashAttention 2, and -inf from 3 on.
    """
    _expect_ours(lse)
    expect_at_least(2, version=version)
    heads_first = lse.T if batch is None else _by_request(lse, batch)
    return _convert(heads_first, 1, math.inf if version == 2 else -math.inf)


def from_flashmla_decode(lse: Tensor) -> Tensor:
    """From the ``[batch, heads, length]`` of ``flash_mla_with_kvcache``."""
    expect_tensor("lse", lse, _FLOAT32, None, batch=None, heads=None, length=None)
    return _convert(lse.transpose(1, 2).flatten(0, 1), 1, -math.inf)


def to_flashmla_decode(lse: Tensor, *, batch: int) -> Tensor:
    """To ``[batch, heads, length]``, with +inf for an empty row."""
    return to_flash_attention(lse, batch=batch, version=2)


def from_flashmla_prefill(lse: Tensor, *, base2: bool = False) -> Tensor:
    """From ``flash_mla_sparse_fwd``. Set ``base2`` for builds from before January 2026."""
    _expect_ours(lse)
    return _convert(lse, _LN2 if base2 else 1, -math.inf)


def to_flashmla_prefill(lse: Tensor, *, base2: bool = False) -> Tensor:
    """To ``flash_mla_sparse_fwd``'s: +inf for an empty row, or with ``base2`` the older -inf."""
    _expect_ours(lse)
    return _convert(lse, 1 / _LN2, -math.inf) if base2 else _convert(lse, 1, math.inf)


def from_flashinfer(lse: Tensor) -> Tensor:
    """From FlashInfer's ``[tokens, heads]`` in base 2."""
    return from_flashmla_prefill(lse, base2=True)


def to_flashinfer(lse: Tensor) -> Tensor:
    """To ``[tokens, heads]`` in base 2, with -inf for an empty row."""
    return to_flashmla_prefill(lse, base2=True)


def _expect_ours(lse: Tensor) -> None:
    expect_tensor("lse", lse, _FLOAT32, None, tokens=None, heads=None)


def _by_request(lse: Tensor, batch: int) -> Tensor:
    tokens, heads = lse.shape
    length = tokens // max(batch, 1)
    if batch < 0 or batch * length != tokens:
        raise ValueError(f"batch: expected a divisor of the {tokens} tokens of lse, got {batch}")
    return lse.reshape(batch, length, heads).transpose(1, 2)


def _convert(lse: Tensor, factor: float, empty: float) -> Tensor:
    scaled = lse if factor == 1 else lse * factor
    return torch.where(lse.isinf(), empty, scaled).contiguous()
