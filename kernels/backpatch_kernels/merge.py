"""Combine attention over disjoint sets of keys into attention over their union."""

from __future__ import annotations

import torch
import torch.distributed as dist
from torch import Tensor

from . import ops
from .checks import FLOATS, Backend, expect_tensor, pick_backend


def merge_states(outs: Tensor, lses: Tensor, *, backend: Backend = "auto") -> tuple[Tensor, Tensor]:
    """Merge ``outs [parts, tokens, heads, dim]`` by float32 ``lses [parts, tokens, heads]``.

    A part whose LSE is infinite, of either sign, is empty: its output is ignored, whatever it
    holds. A NaN LSE makes its row NaN.
    """
    expect_tensor("outs", outs, FLOATS, None, parts=None, tokens=None, heads=None, dim=None)
    parts, tokens, heads, _ = outs.shape
    expect_tensor(
        "lses", lses, (torch.float32,), outs.device, parts=parts, tokens=tokens, heads=heads
    )
    out, lse = ops.merge(pick_backend(backend, outs.device), outs, lses)
    return out, lse


def merge_ranks(
    out: Tensor,
    lse: Tensor,
    *,
    group: dist.ProcessGroup | None = None,
    scatter_heads: bool = False,
    backend: Backend = "auto",
) -> tuple[Tensor, Tensor]:
    """Merge each rank's attention over its own shard of the keys. Every rank must call it.

    Args:
        out: This rank's ``[tokens, heads, dim]``, of the same shape on every rank.
        lse: This rank's ``[tokens, heads]``.
        group: The process group. By default, the world.
        scatter_heads: Give rank ``r`` only the ``r``-th share of the heads, as tensor parallelism
            wants, which divides the traffic by the number of ranks. Otherwise every rank gets all
            heads, with the same bits.
        backend: That of ``merge_states``.
    """
    expect_tensor("out", out, FLOATS, None, tokens=None, heads=None, dim=None)
    tokens, heads, _ = out.shape
    expect_tensor("lse", lse, (torch.float32,), out.device, tokens=tokens, heads=heads)
    pick_backend(backend, out.device)  # Fail before the other ranks are involved.
    ranks = dist.get_world_size(group)
    if scatter_heads and heads % ranks:
        raise ValueError(f"out: expected heads to be a multiple of the {ranks} ranks, got {heads}")
    exchange = _exchange_heads if scatter_heads else _gather
    return merge_states(exchange(out, ranks, group), exchange(lse, ranks, group), backend=backend)


def _gather(part: Tensor, ranks: int, group: dist.ProcessGroup | None) -> Tensor:
    parts = part.new_empty((ranks, *part.shape))
    dist.all_gather(list(parts.unbind()), part.contiguous(), group=group)
    return parts


def _exchange_heads(part: Tensor, ranks: int, group: dist.ProcessGroup | None) -> Tensor:
    outgoing = torch.stack(part.chunk(ranks, dim=1)).contiguous()
    parts = torch.empty_like(outgoing)
    dist.all_to_all_single(parts, outgoing, group=group)
    return parts
