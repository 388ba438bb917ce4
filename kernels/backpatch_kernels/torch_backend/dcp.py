"""The filter from global positions to one rank's slots."""

from __future__ import annotations

import torch
from torch import Tensor


def dcp_filter(
    positions: Tensor,
    request_ids: Tensor,
    block_table: Tensor,
    page_size: int,
    world_size: int,
    rank: int,
    interleave: int,
    compact: bool,
) -> tuple[Tensor, Tensor]:
    batch, columns = block_table.shape
    result = positions.new_full(positions.shape, -1)
    if block_table.numel() == 0:
        return result, positions.new_zeros(len(positions), dtype=torch.int32)

    requests = request_ids[:, None]
    run = positions // interleave
    local = run // world_size * interleave + positions % interleave
    column = local // page_size
    pages = block_table[requests.clamp(0, batch - 1), column.clamp(0, columns - 1)].long()
    slots = pages * page_size + local % page_size
    valid = (positions >= 0) & (run % world_size == rank) & (column < columns)
    valid &= (requests >= 0) & (requests < batch)
    valid &= (pages >= 0) & (slots <= torch.iinfo(positions.dtype).max)
    counts = valid.sum(1, dtype=torch.int32)

    places = valid
    if compact:
        places = torch.arange(positions.shape[1], device=positions.device) < counts[:, None]
    return result.masked_scatter_(places, slots[valid].to(result.dtype)), counts
