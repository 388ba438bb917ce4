# mypy: allow-untyped-decorators
"""The filter from global positions to one rank's slots. A program takes one token."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .target import launching_on, padded

_MAX_BLOCK = 1024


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
    tokens, k = positions.shape
    slots = positions.new_empty((tokens, k))
    counts = positions.new_empty(tokens, dtype=torch.int32)
    if tokens == 0:
        return slots, counts
    with launching_on(positions.device):
        _filter_kernel[(tokens,)](
            positions,
            request_ids.contiguous(),
            block_table,
            slots,
            counts,
            k,
            rank,
            *block_table.shape,
            *block_table.stride(),
            *positions.stride(),
            PAGE=page_size,
            WORLD=world_size,
            INTERLEAVE=interleave,
            COMPACT=compact,
            LAST_SLOT=torch.iinfo(slots.dtype).max,
            BLOCK=min(padded(k), _MAX_BLOCK),
            num_warps=8,
        )
    return slots, counts


@triton.jit(do_not_specialize=["rank", "batch", "table_columns", "table_stride"])
def _filter_kernel(
    position_lists: tl.tensor,
    request_ids: tl.tensor,
    block_table: tl.tensor,
    slot_lists: tl.tensor,
    counts: tl.tensor,
    k: tl.tensor,
    rank: tl.tensor,
    batch: tl.tensor,
    table_columns: tl.tensor,
    table_stride: tl.tensor,
    table_column_stride: tl.tensor,
    token_stride: tl.tensor,
    column_stride: tl.tensor,
    PAGE: tl.constexpr,
    WORLD: tl.constexpr,
    INTERLEAVE: tl.constexpr,
    COMPACT: tl.constexpr,
    LAST_SLOT: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    token = tl.program_id(0).to(tl.int64)
    request = tl.load(request_ids + token).to(tl.int64)
    known = (request >= 0) & (request < batch)
    table_row = block_table + request * table_stride
    listed = position_lists + token * token_stride
    result = slot_lists + token * k

    count = tl.zeros([], tl.int32)
    for first in range(0, k, BLOCK):
        columns = first + tl.arange(0, BLOCK)
        positions = tl.load(listed + columns.to(tl.int64) * column_stride, columns < k, other=-1)
        run = positions // INTERLEAVE
        local = run // WORLD * INTERLEAVE + positions % INTERLEAVE
        held = known & (positions >= 0) & (run % WORLD == rank) & (local // PAGE < table_columns)
        entries = table_row + (local // PAGE).to(tl.int64) * table_column_stride
        pages = tl.load(entries, held, other=-1).to(tl.int64)
        slots = pages * PAGE + local % PAGE
        valid = (pages >= 0) & (slots <= LAST_SLOT)
        kept = valid.to(tl.int32)
        if COMPACT:
            tl.store(result + count + tl.cumsum(kept, 0) - 1, slots, valid)
        else:
            tl.store(result + columns, tl.where(valid, slots, -1), columns < k)
        count += tl.sum(kept, 0)

    if COMPACT:
        # No address is written twice, so threads need no barrier.
        for first in range(count, k, BLOCK):
            rest = first + tl.arange(0, BLOCK)
            tl.store(result + rest, -1, rest < k)
    tl.store(counts + token, count)
