"""TRITON_MLA's kernels, which split each request's keys and then combine the splits."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from backpatch_kernels import paged_attention

from ..tier import DEVICE
from ..versions import call
from .release import BUILD, ops
from .unified import noise

PAGE, DIM = 16, 32


@dataclass(frozen=True)
class Decode:
    """One token for each request. As in MLA, a cached row's leading part is its value."""

    q: Tensor  # [requests, heads, dim]
    cache: Tensor  # [pages, page, 1, dim]
    table: Tensor
    seq_lens: Tensor
    value_dim: int = DIM
    splits: int = 1

    def scratch_shape(self) -> tuple[int, ...]:
        return (*self.q.shape[:2], self.splits, self.value_dim + 1)

    def launcher(
        self, root: str, scratch: Tensor | None = None
    ) -> Callable[[], tuple[Tensor, Tensor]]:
        """A function that gives the output and, from 0.11.0, the LSE."""
        module = ops("triton_decode_attention", root)
        q, cache = self.q.to(DEVICE), self.cache.to(DEVICE)
        out = q.new_zeros(*q.shape[:2], self.value_dim)
        lse, one = torch.zeros(q.shape[:2], device=DEVICE), torch.ones(1, device=DEVICE)
        arguments = {
            "q": q,
            "k_buffer": cache,
            "v_buffer": cache[..., : self.value_dim],
            "o": out,
            "lse": lse,
            "req_to_token": self.table.to(DEVICE),
            "b_seq_len": self.seq_lens.to(DEVICE),
            "attn_logits": lse.new_empty(self.scratch_shape()) if scratch is None else scratch,
            "num_kv_splits": self.splits,
            "sm_scale": q.shape[2] ** -0.5,
            "page_size": cache.shape[1],
            "k_scale": one,
            "v_scale": one,
            "is_mla": q.shape[1] > 1,
        }

        def launch() -> tuple[Tensor, Tensor]:
            call(module.decode_attention_fwd, **arguments)
            return out, lse

        return launch

    def run(self, root: str = BUILD, scratch: Tensor | None = None) -> Tensor:
        return self.launcher(root, scratch)()[0].cpu()

    def expected(self) -> tuple[Tensor, Tensor]:
        """By the shared kernels, in float32."""
        cache = self.cache.float()
        values, scale = cache[..., : self.value_dim], self.q.shape[2] ** -0.5
        return paged_attention(
            self.q.float(), cache, values, self.table, self.seq_lens, scale=scale
        )


def small_decode(heads: int, seq_lens: list[int]) -> Decode:
    """A page for each request."""
    requests = len(seq_lens)
    rows = noise(requests, heads + PAGE, DIM).half()
    q, cache = rows[:, :heads].contiguous(), rows[:, heads:, None].contiguous()
    table = torch.arange(requests, dtype=torch.int32)[:, None]
    return Decode(q, cache, table, torch.tensor(seq_lens, dtype=torch.int32))
