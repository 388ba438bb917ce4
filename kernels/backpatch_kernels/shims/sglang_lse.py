"""Gives SGLang's merges, which work in natural log, the LSE that they expect from FlashInfer."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Union

from torch import Tensor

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
    # RadixAttention has viewed the keys and values already, but not the queries.
    is_by_head = q.ndim == k.ndim == v.ndim == 3 and q.size(1) == layer.tp_q_head_num
    if is_by_head and q.dtype is k.dtype is v.dtype:
        return q, k, v
    return (
        q.view(-1, layer.tp_q_head_num, layer.head_dim),
        k.view(-1, layer.tp_k_head_num, layer.head_dim).to(q.dtype),
        v.view(-1, layer.tp_v_head_num, layer.v_head_dim).to(q.dtype),
    )
