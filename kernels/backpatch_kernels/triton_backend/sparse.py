# mypy: allow-untyped-decorators
"""Split-KV sparse MLA. A program takes one token, one tile of heads and one split of its slots."""

import math
from typing import Optional

import torch
import triton
import triton.language as tl
from torch import Tensor

from .. import mla_rows
from ..ops import empty_state
from .numerics import LN2, decode_e4m3, dot, narrow, widen
from .softmax import begin_state, fold_tile, load_columns, split_range, store_state
from .splits import join_splits, resolve_plan, split_buffers
from .target import attention_tiles, has_native_fp8, launching_on

LATENT = tl.constexpr(mla_rows.LATENT_DIM)
ROPE = tl.constexpr(mla_rows.ROPE_DIM)
ROW = tl.constexpr(mla_rows.ROW_DIM)
SCALES = tl.constexpr(mla_rows.SCALES)
SCALE_GROUP = tl.constexpr(mla_rows.SCALE_GROUP)
ROPE_OFFSET = tl.constexpr(mla_rows.ROPE_OFFSET)
SCAN = tl.constexpr(1024)


def sparse(
    q: Tensor,
    kv_cache: Tensor,
    slots: Tensor,
    scale: float,
    plan_fields: Optional[list[int]],
    with_peaks: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    tokens, heads, _ = q.shape
    page_count, page_size, _ = kv_cache.shape
    packed = kv_cache.dtype == torch.uint8
    if packed:
        mla_rows.expect_aligned("kv_cache", kv_cache)
    if tokens == 0:
        out, lse = empty_state(q, mla_rows.LATENT_DIM)
        return out, lse, lse.new_empty(lse.shape if with_peaks else 0)

    plan = resolve_plan(plan_fields, q, tokens, 1, mla_rows.LATENT_DIM, slots.shape[1])
    with launching_on(q.device):
        tiles = attention_tiles(heads, mla_rows.ROW_DIM, packed=packed)
        outs, lses = split_buffers(plan, q)
        peaks = lses.new_empty_strided(lses.shape, lses.stride()) if with_peaks else None
        _sparse_kernel[tokens * math.ceil(heads / tiles.rows), 1, len(outs)](
            *(q, kv_cache, slots, outs, lses, peaks, scale / math.log(2)),
            *(slots.shape[1], page_count * page_size, lses.stride(0), *slots.stride()),
            *q.stride(),
            *kv_cache.stride(),
            NATIVE_FP8=has_native_fp8(),
            PAGE=page_size,
            HEADS=heads,
            ROWS=tiles.rows,
            KEYS=tiles.keys,
            num_warps=tiles.warps,
            num_stages=tiles.stages,
        )
        out, lse = join_splits(outs, lses, q)
    return out, lse, lse.new_empty(0) if peaks is None else peaks.amax(0)


@triton.jit
def _read_slots(
    listed: tl.tensor,
    columns: tl.tensor,
    end: tl.tensor,
    slot_count: tl.tensor,
    STRIDE: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    slots = tl.load(listed + columns.to(tl.int64) * STRIDE, columns < end, other=-1)
    return slots, (slots >= 0) & (slots < slot_count)


@triton.jit
def _load_packed(
    rows: tl.tensor, valid: tl.tensor, dtype: tl.constexpr, NATIVE_FP8: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """The latent and rotary parts of 656-byte rows."""
    groups = tl.arange(0, SCALES)[None, :, None]
    columns = groups * SCALE_GROUP + tl.arange(0, SCALE_GROUP)[None, None, :]
    codes = tl.load(rows[:, None, None] + columns, valid[:, None, None], other=0)
    scale_rows = (rows + LATENT).to(tl.pointer_type(tl.float32))
    scales = tl.load(scale_rows[:, None, None] + groups, valid[:, None, None], other=0.0)
    latent = narrow(decode_e4m3(codes, NATIVE_FP8) * scales, dtype)
    rope_rows = (rows + ROPE_OFFSET).to(tl.pointer_type(tl.bfloat16))
    rope = load_columns(rope_rows, valid, 0, ROPE, ROPE, 1)
    if dtype != tl.bfloat16:
        rope = narrow(widen(rope), dtype)
    return tl.reshape(latent, [rows.shape[0], LATENT]), rope


@triton.jit(do_not_specialize=["k", "slot_count", "split_stride", "slots_stride"])
def _sparse_kernel(
    q: tl.tensor,
    kv_cache: tl.tensor,
    slot_lists: tl.tensor,
    outs: tl.tensor,
    lses: tl.tensor,
    peaks: tl.tensor,
    scale: tl.tensor,
    k: tl.tensor,
    slot_count: tl.tensor,
    split_stride: tl.tensor,
    slots_stride: tl.tensor,
    SLOTS_COLUMN: tl.constexpr,
    q_token_stride: tl.tensor,
    q_head_stride: tl.tensor,
    Q_COLUMN: tl.constexpr,
    KV_PAGE: tl.constexpr,
    KV_SLOT: tl.constexpr,
    KV_COLUMN: tl.constexpr,
    NATIVE_FP8: tl.constexpr,
    PAGE: tl.constexpr,
    HEADS: tl.constexpr,
    ROWS: tl.constexpr,
    KEYS: tl.constexpr,
) -> None:
    head_tiles = (HEADS + ROWS - 1) // ROWS
    token = (tl.program_id(0) // head_tiles).to(tl.int64)
    head = (tl.program_id(0) % head_tiles * ROWS + tl.arange(0, ROWS)).to(tl.int64)
    live = head < HEADS
    q_rows = q + token * q_token_stride + head * q_head_stride
    q_latent = load_columns(q_rows, live, 0, LATENT, ROW, Q_COLUMN)
    q_rope = load_columns(q_rows, live, LATENT, ROPE, ROW, Q_COLUMN)

    # Short contexts and compacted DCP shards end in a long run of -1. Split only what precedes it.
    listed = slot_lists + token * slots_stride
    end = tl.zeros([], tl.int32)
    unscanned = k
    while (unscanned > 0) & (end == 0):
        scanned = tl.maximum(unscanned - SCAN, 0) + tl.arange(0, SCAN)
        found = _read_slots(listed, scanned, k, slot_count, SLOTS_COLUMN)[1]
        end = tl.max(tl.where(found, scanned + 1, 0), 0)
        unscanned -= SCAN
    begin, end = split_range(0, end, KEYS)

    acc, peak, total = begin_state(ROWS, LATENT)
    for first in range(begin, end, KEYS):
        columns = first + tl.arange(0, KEYS)
        slots, valid = _read_slots(listed, columns, end, slot_count, SLOTS_COLUMN)
        if KV_PAGE == PAGE * KV_SLOT:
            rows = kv_cache + slots.to(tl.int64) * KV_SLOT
        else:
            rows = kv_cache + (slots // PAGE).to(tl.int64) * KV_PAGE
            rows += (slots % PAGE).to(tl.int64) * KV_SLOT
        if kv_cache.dtype.element_ty == tl.uint8:
            latent, rope = _load_packed(rows, valid, q_latent.dtype, NATIVE_FP8)
        else:
            latent = load_columns(rows, valid, 0, LATENT, ROW, KV_COLUMN)
            rope = load_columns(rows, valid, LATENT, ROPE, ROW, KV_COLUMN)
        logits = dot(q_latent, tl.trans(latent), tl.zeros([ROWS, KEYS], tl.float32))
        logits = dot(q_rope, tl.trans(rope), logits)
        acc, peak, total = fold_tile(acc, peak, total, logits * scale, valid[None, :], latent)

    out_rows = tl.program_id(2).to(tl.int64) * split_stride + token * HEADS + head
    store_state(outs, lses, out_rows, live, acc, peak, total, LATENT)
    if peaks is not None:
        tl.store(peaks + out_rows, peak * LN2, live)
