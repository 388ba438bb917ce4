"""Gives vLLM's cross-rank merge what it needs from sparse FlashMLA, in vLLM 0.25 to 0.33.

Under decode context parallelism (DCP) a rank attends with the whole group's heads to its own
shard, and the merge weighs the ranks by their log-sum-exp (LSE). Nothing here reads a tensor's
values on the host, so all of it can be captured in a CUDA graph.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Rows:
    """Output `[tokens, heads, dim]` and, under DCP only, its natural-log LSE `[tokens, heads]`."""

    out: torch.Tensor
    lse: torch.Tensor | None = None

    @classmethod
    def empty(cls, q: torch.Tensor, dim: int, *, with_lse: bool) -> Rows:
        """Room for the result of `q`, to be filled a slice of tokens at a time."""
        tokens, heads, _ = q.shape
        lse = q.new_empty((tokens, heads), dtype=torch.float32) if with_lse else None
        return cls(q.new_empty((tokens, heads, dim)), lse)

    def __setitem__(self, tokens: slice, part: Rows) -> None:
        self.out[tokens] = part.out
        if self.lse is not None:
            self.lse[tokens] = _required(part.lse)


def prefill(
    kernel: Callable[..., Sequence[torch.Tensor]],
    q: torch.Tensor,
    kv: torch.Tensor,
    slots: torch.Tensor,
    counts: torch.Tensor | None,
    *,
    scale: float,
    head_multiple: int,
) -> Rows:
    """Run `flash_mla_sparse_fwd` on gathered heads, with `slots` of `[tokens, k]`."""
    heads = q.shape[1]
    padding = -heads % head_multiple
    if padding:
        q = torch.nn.functional.pad(q, (0, 0, 0, padding))
    out, _max_logits, lse = kernel(q, kv, slots.unsqueeze(1), scale, topk_length=counts)
    return _mergeable(out[:, :heads], _required(lse)[:, :heads], slots)


def from_decode(out: torch.Tensor, lse: torch.Tensor | None, slots: torch.Tensor) -> Rows:
    """Adapt a result of `flash_mla_with_kvcache`.

    `out` is `[batch, length, heads, dim]`, already trimmed, and `lse` is `[batch, padded heads,
    length]`. `slots` holds a row of k for each token.
    """
    heads = out.shape[2]
    by_token = _required(lse)[:, :heads].transpose(1, 2)
    return _mergeable(out.flatten(0, 1), by_token.flatten(0, 1), slots.flatten(0, -2))


def _mergeable(out: torch.Tensor, lse: torch.Tensor, slots: torch.Tensor) -> Rows:
    # FlashMLA marks a row with no valid slot by +inf, where a merge needs the weight zero.
    unowned = slots.amax(dim=1, keepdim=True) < 0
    return Rows(
        out.contiguous().masked_fill_(unowned[:, :, None], 0),
        lse.contiguous().masked_fill_(unowned, -torch.inf),
    )


def _required(lse: torch.Tensor | None) -> torch.Tensor:
    if lse is None:
        raise RuntimeError(
            "FlashMLA returned no LSE, and decode context parallelism cannot merge ranks without "
            "it. Use the FlashMLA that this vLLM release ships, or turn DCP off."
        )
    return lse
