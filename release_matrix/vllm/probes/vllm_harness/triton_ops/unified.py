"""TRITON_ATTN's kernels: one pass for a prefill, and segments with a reduction for a decode."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from backpatch_kernels import paged_attention

from ..tier import DEVICE
from ..versions import call, since
from .release import BUILD, ops

PAGE, DIM = 32, 32
FP8 = torch.float8_e4m3fn
# New tokens in a step that takes each path. From 0.32.0, up to 8 count as a decode.
PATHS = {"prefill": 9, "decode": 1}


@dataclass(frozen=True)
class Step:
    """A batch of requests with equally many new tokens, on the device of its tensors."""

    q: Tensor  # [tokens, heads, dim]
    keys: Tensor  # [pages, page, kv_heads, dim]
    values: Tensor
    table: Tensor
    seq_lens: Tensor
    scale: float = 1.0
    window: int | None = None
    softcap: float | None = None
    key_scale: float = 1.0  # for an fp8 cache
    value_scale: float = 1.0
    segments: int = 2

    def query_starts(self) -> Tensor:
        new = len(self.q) // len(self.seq_lens)
        return torch.arange(0, len(self.q) + 1, new, dtype=torch.int32, device=self.q.device)

    def launcher(self, root: str) -> Callable[[], Tensor]:
        """A function that runs the step with the release in `root`, and only launches kernels."""
        module = ops("triton_unified_attention", root)
        q, keys, values = (each.to(DEVICE) for each in (self.q, self.keys, self.values))
        out = torch.empty_like(q, dtype=torch.float16 if q.dtype == FP8 else q.dtype)
        new = len(q) // len(self.seq_lens)
        partial = torch.empty(
            len(q) * (new < PATHS["prefill"]), q.shape[1], self.segments, device=DEVICE
        )
        one = torch.ones(1, device=DEVICE)
        arguments = {
            "q": q,
            "k": keys,
            "v": values,
            "out": out,
            "cu_seqlens_q": self.query_starts().to(DEVICE),
            "max_seqlen_q": new,
            "seqused_k": self.seq_lens.to(DEVICE),
            "max_seqlen_k": int(self.seq_lens.max()),
            "softmax_scale": self.scale,
            "causal": True,
            "window_size": (self.window - 1, 0) if self.window else (-1, -1),
            "block_table": self.table.to(DEVICE),
            "softcap": self.softcap or 0,
            "q_descale": one if q.dtype == FP8 and since("0.22.0") else None,
            "k_descale": one * self.key_scale,
            "v_descale": one * self.value_scale,
            "seq_threshold_3D": 128 // keys.shape[2],
            "num_par_softmax_segments": self.segments,
            "softmax_segm_output": partial.new_empty(*partial.shape, q.shape[2]),
            "softmax_segm_max": partial,
            "softmax_segm_expsum": torch.empty_like(partial),
        }
        if keys.dtype == FP8 and since("0.20.0"):
            arguments["kv_quant_mode"] = module.KVQuantMode.FP8_PER_TENSOR

        def launch() -> Tensor:
            call(module.unified_attention, **arguments)
            return out

        return launch

    def run(self, root: str = BUILD) -> Tensor:
        return self.launcher(root)().cpu()

    def expected(self) -> Tensor:
        """By the shared kernels, in float32."""
        out, _ = paged_attention(
            self.q.float(),
            self.keys.float() * self.key_scale,
            self.values.float() * self.value_scale,
            self.table,
            self.seq_lens,
            scale=self.scale,
            query_starts=self.query_starts(),
            window=self.window,
            softcap=self.softcap,
        )
        return out


def noise(*shape: int) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def scored(
    scores: Tensor,
    path: str,
    *,
    values: Tensor | None = None,
    dtype: torch.dtype = torch.float16,
    cache_dtype: torch.dtype | None = None,
) -> Step:
    """One request, all of whose queries give its keys these scores, rounded to the cache's type."""
    length = len(scores)
    q = torch.zeros(PATHS[path], 1, DIM)
    q[..., 0] = 1
    rows = torch.stack([scores[:, None].expand(-1, DIM), noise(length, DIM)])
    if values is not None:
        rows[1] = values
    pages = -(-length // PAGE)
    padded = torch.nn.functional.pad(rows, (0, 0, 0, pages * PAGE - length))
    # The pages lie in reverse order.
    keys, cached = padded.view(2, pages, PAGE, 1, DIM).flip(1).to(cache_dtype or dtype)
    table = torch.arange(pages, dtype=torch.int32).flip(0)[None]
    return Step(q.to(dtype), keys, cached, table, torch.tensor([length], dtype=torch.int32))
