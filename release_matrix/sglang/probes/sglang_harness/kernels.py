"""FlashInfer's two ragged prefill kernels, on the shared kernels. Both give an LSE in base 2."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from backpatch_kernels import paged_attention
from backpatch_kernels.lse import to_flashinfer


def ragged_attention(
    q: Tensor, k: Tensor, v: Tensor, starts: tuple[Tensor, Tensor], *, scale: float, causal: bool
) -> tuple[Tensor, Tensor]:
    """`starts` holds each request's offset among the queries, and among the keys."""
    query_starts, key_starts = (each.int() for each in starts)
    lens = key_starts.diff()
    positions = torch.arange(int(lens.max()), device=k.device)
    table = (key_starts[:-1, None] + positions).clamp(max=len(k) - 1).int()
    wide_v = pad(v, (0, k.shape[-1] - v.shape[-1]))
    out, lse = paged_attention(
        q,
        k[:, None],
        wide_v[:, None],
        table,
        lens,
        scale=scale,
        query_starts=query_starts,
        causal=causal,
        backend="torch",
    )
    return out[..., : v.shape[-1]].contiguous(), lse


class RaggedWrapper:
    """Stands in for BatchPrefillWithRaggedKVCacheWrapper."""

    def __init__(self, *_args: object, **_kwargs: object) -> None:
        pass

    def begin_forward(self, *, qo_indptr: Tensor, kv_indptr: Tensor, **_shapes: object) -> None:
        self._starts = qo_indptr.clone(), kv_indptr.clone()

    def forward_return_lse(
        self, q: Tensor, k: Tensor, v: Tensor, *, causal: bool, sm_scale: float, **_cap: object
    ) -> tuple[Tensor, Tensor]:
        out, lse = ragged_attention(q, k, v, self._starts, scale=sm_scale, causal=causal)
        return out, to_flashinfer(lse)

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        return self.forward_return_lse(*args, **kwargs)[0]


def trtllm_ragged_attention_deepseek(**given: Any) -> Tensor | tuple[Tensor, Tensor]:
    out, lse = ragged_attention(
        given["query"],
        given["key"],
        given["value"],
        starts=(given["cum_seq_lens_q"], given["cum_seq_lens_kv"]),
        scale=given["bmm1_scale"],
        causal=given["is_causal"],
    )
    return (out, to_flashinfer(lse)) if given["return_lse"] else out
