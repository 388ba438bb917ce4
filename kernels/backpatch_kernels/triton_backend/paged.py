# mypy: allow-untyped-decorators
"""Split-KV attention over a paged cache, for grouped heads and for MLA.

A request's query rows on one KV head are its (token, head of the group) pairs. A program takes one
tile of those rows and one split of the keys, so each key it loads serves the whole group.
"""

import math
from typing import Optional

import triton
import triton.language as tl
from torch import Tensor

from ..mla_rows import LATENT_DIM
from ..ops import empty_state
from .numerics import dot
from .softmax import begin_state, fold_tile, load_columns, split_range, store_state
from .splits import join_splits, resolve_plan, split_buffers
from .target import MIN_TILE, attention_tiles, launching_on, padded


def paged(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Optional[Tensor],
    block_table: Tensor,
    seq_lens: Tensor,
    query_starts: Optional[Tensor],
    scale: float,
    causal: bool,
    window: Optional[int],
    plan_fields: Optional[list[int]],
) -> tuple[Tensor, Tensor]:
    tokens, heads, dim = q.shape
    page_count, page_size, kv_heads, _ = k_cache.shape
    batch, columns = block_table.shape
    value_dim = LATENT_DIM if v_cache is None else v_cache.shape[3]
    if tokens == 0:
        return empty_state(q, value_dim)

    group = heads // kv_heads
    capacity = columns * page_size
    window = window and min(window, capacity)
    plan = resolve_plan(plan_fields, q, batch, kv_heads, value_dim, window or capacity)
    # Keys go in two parts whose widths are powers of two: 576 is 512 + 64, and 96 is 64 + 32.
    main = max(MIN_TILE, 1 << (dim.bit_length() - 1))
    # Triton notes only strides that are multiples of 16, but 8 values already fill a vector load.
    q_unit = math.gcd(q.stride(0), q.stride(1), 8)
    query_len = 1 if plan.batch_invariant else tokens // max(batch, 1)

    with launching_on(q.device):
        tiles = attention_tiles(max(query_len, 1) * group, max(dim, value_dim))
        if query_starts is None:
            row_tiles = batch * math.ceil(group / tiles.rows)
        else:
            row_tiles = tokens * group // tiles.rows + batch + 1
        outs, lses = split_buffers(plan, q)
        _paged_kernel[row_tiles, kv_heads, len(outs)](
            *(q, k_cache, v_cache, block_table, seq_lens.contiguous()),
            None if query_starts is None else query_starts.contiguous(),
            *(outs, lses, scale / math.log(2), window),
            *(tokens, batch, page_count, capacity, lses.stride(0), *block_table.stride()),
            *(q.stride(0) // q_unit, q.stride(1) // q_unit, q_unit, q.stride(2)),
            *k_cache.stride(),
            *(k_cache if v_cache is None else v_cache).stride(),
            CAUSAL=causal,
            PAGE=page_size,
            GROUP=group,
            DIM=dim,
            MAIN=main,
            TAIL=padded(dim - main) if dim > main else 0,
            VALUE_DIM=value_dim,
            VALUE_WIDTH=padded(value_dim),
            ROWS=tiles.rows,
            KEYS=tiles.keys,
            num_warps=tiles.warps,
            num_stages=tiles.stages,
        )
        return join_splits(outs, lses, q)


@triton.jit
def _read_start(query_starts: tl.tensor, index: tl.tensor, tokens: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(tl.load(query_starts + index), 0), tokens).to(tl.int32)


@triton.jit
def _find_request(
    query_starts: tl.tensor,
    tokens: tl.tensor,
    batch: tl.tensor,
    GROUP: tl.constexpr,
    ROWS: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """This program's request, its range of tokens, and the program's first row within it.

    Request ``r`` has the tiles from ``query_starts[r] * GROUP // ROWS + r``. That leaves room for
    its last, partial tile, and takes no prefix sum. Request ``batch`` is the padding tokens.
    """
    tile = tl.program_id(0)
    if query_starts is None:
        request = tile // ((GROUP + ROWS - 1) // ROWS)
        start = request
        stop = request + 1
        tile = tile % ((GROUP + ROWS - 1) // ROWS)
    else:
        request = tile * 0
        last = batch.to(tl.int32)
        while request < last:
            middle = (request + last + 1) // 2
            reached = _read_start(query_starts, middle, tokens) * GROUP // ROWS + middle <= tile
            request = tl.where(reached, middle, request)
            last = tl.where(reached, last, middle - 1)
        start = _read_start(query_starts, request, tokens)
        stop = _read_start(query_starts, tl.minimum(request + 1, batch), tokens)
        stop = tl.where(request < batch, stop, tokens)
        tile -= start * GROUP // ROWS + request
    return request, start, stop, tile * ROWS


# What changes from batch to batch must not cause another compilation.
@triton.jit(
    do_not_specialize=[
        *("window", "tokens", "batch", "page_count", "capacity"),
        *("split_stride", "table_stride", "q_token_stride", "q_head_stride"),
    ],
    do_not_specialize_on_alignment=["block_table", "seq_lens", "query_starts"],
)
def _paged_kernel(
    q: tl.tensor,
    k_cache: tl.tensor,
    v_cache: tl.tensor,
    block_table: tl.tensor,
    seq_lens: tl.tensor,
    query_starts: tl.tensor,
    outs: tl.tensor,
    lses: tl.tensor,
    scale: tl.tensor,
    window: tl.tensor,
    tokens: tl.tensor,
    batch: tl.tensor,
    page_count: tl.tensor,
    capacity: tl.tensor,
    split_stride: tl.tensor,
    table_stride: tl.tensor,
    TABLE_COLUMN: tl.constexpr,
    q_token_stride: tl.tensor,
    q_head_stride: tl.tensor,
    Q_UNIT: tl.constexpr,
    Q_COLUMN: tl.constexpr,
    K_PAGE: tl.constexpr,
    K_SLOT: tl.constexpr,
    K_HEAD: tl.constexpr,
    K_COLUMN: tl.constexpr,
    V_PAGE: tl.constexpr,
    V_SLOT: tl.constexpr,
    V_HEAD: tl.constexpr,
    V_COLUMN: tl.constexpr,
    CAUSAL: tl.constexpr,
    PAGE: tl.constexpr,
    GROUP: tl.constexpr,
    DIM: tl.constexpr,
    MAIN: tl.constexpr,
    TAIL: tl.constexpr,
    VALUE_DIM: tl.constexpr,
    VALUE_WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    KEYS: tl.constexpr,
) -> None:
    request, start, stop, first_row = _find_request(query_starts, tokens, batch, GROUP, ROWS)
    row_count = (stop - start) * GROUP
    if (first_row < 0) | (first_row >= row_count):
        return

    kv_head = tl.program_id(1).to(tl.int64)
    rows = first_row + tl.arange(0, ROWS)
    live = rows < row_count
    token = (start + rows // GROUP).to(tl.int64)
    head = kv_head * GROUP + rows % GROUP
    q_rows = q + (token * q_token_stride + head * q_head_stride) * Q_UNIT
    q_main = load_columns(q_rows, live, 0, MAIN, DIM, Q_COLUMN)
    if TAIL > 0:
        q_tail = load_columns(q_rows, live, MAIN, TAIL, DIM, Q_COLUMN)

    length = tl.load(seq_lens + request, request < batch, other=0)
    unmapped = tl.zeros([KEYS], tl.int32) | ((length < 0) | (length > capacity)).to(tl.int32)
    end = tl.minimum(tl.maximum(length, 0), capacity).to(tl.int32)
    begin = end * 0
    if CAUSAL:
        prefix = end - (stop - start)
        own = prefix + rows // GROUP
        end = tl.minimum(end, prefix + (first_row + ROWS - 1) // GROUP + 1)
        if window is not None:
            begin = tl.maximum(prefix + first_row // GROUP - window + 1, 0).to(tl.int32)
    begin, end = split_range(begin, end, KEYS)

    table_row = block_table + request.to(tl.int64) * table_stride
    acc, peak, total = begin_state(ROWS, VALUE_WIDTH)
    for first in range(begin, end, KEYS):
        positions = first + tl.arange(0, KEYS)
        wanted = positions < end
        pages = tl.load(table_row + positions // PAGE * TABLE_COLUMN, wanted, other=-1)
        mapped = (pages >= 0) & (pages < page_count)
        unmapped = tl.where(wanted != mapped, 1, unmapped)
        pages = pages.to(tl.int64)
        offsets = (positions % PAGE).to(tl.int64)

        k_rows = k_cache + (pages * K_PAGE + offsets * K_SLOT + kv_head * K_HEAD)
        k_main = load_columns(k_rows, mapped, 0, MAIN, DIM, K_COLUMN)
        logits = dot(q_main, tl.trans(k_main), tl.zeros([ROWS, KEYS], tl.float32))
        if TAIL > 0:
            k_tail = load_columns(k_rows, mapped, MAIN, TAIL, DIM, K_COLUMN)
            logits = dot(q_tail, tl.trans(k_tail), logits)
        if v_cache is None:
            values = k_main
        else:
            v_rows = v_cache + (pages * V_PAGE + offsets * V_SLOT + kv_head * V_HEAD)
            values = load_columns(v_rows, mapped, 0, VALUE_WIDTH, VALUE_DIM, V_COLUMN)

        visible = wanted[None, :]
        if CAUSAL:
            visible = visible & (positions[None, :] <= own[:, None])
            if window is not None:
                visible = visible & (positions[None, :] > own[:, None] - window)
        acc, peak, total = fold_tile(acc, peak, total, logits * scale, visible, values)

    # A kernel cannot raise. A context that the table does not map gives NaN, which gets noticed.
    total = tl.where(tl.max(unmapped, 0) > 0, float("nan"), total)
    heads = tl.num_programs(1) * GROUP
    out_rows = tl.program_id(2).to(tl.int64) * split_stride + token * heads + head
    store_state(outs, lses, out_rows, live, acc, peak, total, VALUE_DIM)
