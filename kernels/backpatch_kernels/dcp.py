"""Decode context parallelism: from a request's global positions to one rank's cache slots."""

from __future__ import annotations

from torch import Tensor

from . import ops
from .checks import INDICES, Backend, expect_at_least, expect_tensor, pick_backend


def dcp_filter(
    positions: Tensor,
    request_ids: Tensor,
    block_table: Tensor,
    *,
    page_size: int,
    world_size: int,
    rank: int,
    interleave: int = 1,
    compact: bool = False,
    backend: Backend = "auto",
) -> tuple[Tensor, Tensor]:
    """Keep the positions that this rank holds, as slots of its own cache.

    Runs of ``interleave`` positions are dealt to the ranks in turn.

    Args:
        positions: ``[tokens, k]`` global positions within each token's request, or -1.
        request_ids: ``[tokens]`` rows of ``block_table``, or -1 for a padding token.
        block_table: ``[batch, columns]`` pages of this rank's shard.
        page_size: Slots in a page.
        world_size: The number of ranks.
        rank: This rank, from 0.
        interleave: The length of a run.
        compact: Move each row's slots to its front, in their order.
        backend: ``"triton"``, ``"torch"``, or ``"auto"`` for Triton on a GPU.

    Returns:
        ``slots [tokens, k]`` in the dtype of ``positions``, and int32 ``counts [tokens]`` of the
        valid ones. A position becomes -1 if another rank holds it or the table has no page for it.
    """
    expect_tensor("positions", positions, INDICES, None, tokens=None, k=None)
    device = positions.device
    expect_tensor("request_ids", request_ids, INDICES, device, tokens=positions.shape[0])
    expect_tensor("block_table", block_table, INDICES, device, batch=None, columns=None)
    expect_at_least(1, page_size=page_size, world_size=world_size, interleave=interleave)
    if not 0 <= rank < world_size:
        raise ValueError(f"rank: expected 0 to {world_size - 1}, got {rank}")
    name = pick_backend(backend, device)
    slots, counts = ops.dcp_filter(
        name, positions, request_ids, block_table, page_size, world_size, rank, interleave, compact
    )
    return slots, counts
