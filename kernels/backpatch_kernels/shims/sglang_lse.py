"""Gives SGLang's merges, which work in natural log, the LSE that they expect from FlashInfer."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Union

from torch import Tensor, dtype

from .announce import announce_fixes
from .flashinfer_lse import LN2

_Attend = Callable[..., Union[Tensor, tuple[Tensor, Tensor]]]


def with_natural_lse(attend: _Attend) -> _Attend:
    """Wrap a function that returns FlashInfer's ``(out, lse)``, or just ``out``."""

    @functools.wraps(attend)
    def converted(*args: Any, **kwargs: Any) -> Tensor | tuple[Tensor, Tensor]:
        announce_fixes()
        result = attend(*args, **kwargs)
        if isinstance(result, Tensor):
            return result
        out, lse = result
        return out, lse.mul_(LN2)

    return converted


def by_head(q: Tensor, k: Tensor, v: Tensor, layer: Any) -> tuple[Tensor, Tensor, Tensor]:
    """Each as ``[tokens, heads, dim]``, in the queries' type.

    A short prefill is bound by the host. Skipping the views and casts that change nothing saves
    it about as much time as the conversion's launch takes.
    """
    return (
        _fit(q, layer.tp_q_head_num, layer.head_dim, q.dtype),
        _fit(k, layer.tp_k_head_num, layer.head_dim, q.dtype),
        _fit(v, layer.tp_v_head_num, layer.v_head_dim, q.dtype),
    )


def _fit(tensor: Tensor, heads: int, dim: int, wanted: dtype) -> Tensor:
    shape = tensor.shape
    if shape == (shape[0], heads, dim) and tensor.dtype is wanted:
        return tensor
    return tensor.view(-1, heads, dim).to(wanted)
