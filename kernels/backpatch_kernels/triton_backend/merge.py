# mypy: allow-untyped-decorators
"""The merge of partial attention states: across splits, and for callers across anything."""

import math
from typing import Optional

import torch
import triton
import triton.language as tl
from torch import Tensor

from .numerics import INTERPRETED, narrow, widen
from .target import launching_on, padded

# A GPU wants many small programs. The interpreter pays for each.
_TILE_ELEMENTS = 32768 if INTERPRETED else 512


def merge(outs: Tensor, lses: Tensor, dtype: Optional[torch.dtype] = None) -> tuple[Tensor, Tensor]:
    parts, tokens, heads, dim = outs.shape
    out = outs.new_empty((tokens, heads, dim), dtype=dtype)
    lse = lses.new_empty((tokens, heads))
    if lse.numel() == 0:
        return out, lse
    width = min(padded(dim), _TILE_ELEMENTS)
    rows = _TILE_ELEMENTS // width
    with launching_on(outs.device):
        _merge_kernel[math.ceil(lse.numel() / rows), math.ceil(max(dim, 1) / width)](
            outs,
            lses,
            out,
            lse,
            parts,
            lse.numel(),
            *lses.stride(),
            *outs.stride(),
            HEADS=heads,
            DIM=dim,
            ROWS=rows,
            WIDTH=width,
            num_warps=4,
        )
    return out, lse


@triton.jit
def _read_lse(pointers: tl.tensor, live: tl.tensor) -> tl.tensor:
    lse = tl.load(pointers, live, other=float("-inf"))
    return tl.where(lse == float("inf"), float("-inf"), lse)


_LSE_STRIDES = ["lse_part_stride", "lse_token_stride", "lse_head_stride"]


@triton.jit(do_not_specialize=["parts", "row_count", *_LSE_STRIDES])
def _merge_kernel(
    outs: tl.tensor,
    lses: tl.tensor,
    out: tl.tensor,
    lse: tl.tensor,
    parts: tl.tensor,
    row_count: tl.tensor,
    lse_part_stride: tl.tensor,
    lse_token_stride: tl.tensor,
    lse_head_stride: tl.tensor,
    part_stride: tl.tensor,
    token_stride: tl.tensor,
    head_stride: tl.tensor,
    column_stride: tl.tensor,
    HEADS: tl.constexpr,
    DIM: tl.constexpr,
    ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.program_id(1).to(tl.int64) * WIDTH + tl.arange(0, WIDTH)[None, :]
    live = rows < row_count
    inside = live & (columns < DIM)
    token = rows // HEADS
    head = rows % HEADS
    lses += token * lse_token_stride + head * lse_head_stride
    outs += token * token_stride + head * head_stride + columns * column_stride

    peak = tl.full([ROWS, 1], float("-inf"), tl.float32)
    for part in tl.range(parts, loop_unroll_factor=4):
        peak = tl.maximum(peak, _read_lse(lses + tl.cast(part, tl.int64) * lse_part_stride, live))
    shift = tl.where(peak == float("-inf"), 0.0, peak)

    # One part at a time: the order of the sum, and so each row's bits, depend on no layout.
    acc = tl.zeros([ROWS, WIDTH], tl.float32)
    total = tl.zeros([ROWS, 1], tl.float32)
    for part in tl.range(parts, loop_unroll_factor=4):
        index = tl.cast(part, tl.int64)
        part_lse = _read_lse(lses + index * lse_part_stride, live)
        weight = tl.exp(part_lse - shift)
        counts = inside & (part_lse != float("-inf"))
        acc += weight * widen(tl.load(outs + index * part_stride, counts, other=0.0))
        total += weight

    total = tl.where(total == 0, 1.0, total)
    tl.store(out + rows * DIM + columns, narrow(acc / total, out.dtype.element_ty), inside)
    tl.store(lse + rows, peak + tl.log(total), live & (tl.program_id(1) == 0))
