# mypy: allow-untyped-decorators
"""Attention in plain Triton, dense and sparse, for any GPU and for the interpreter."""

import triton
import triton.language as tl

from .. import mla_rows
from .addressing import (
    cache_offsets,
    count_listed_tiles,
    first_seen,
    in_cache,
    is_unmapped,
    last_seen,
    query_rows,
    read_ids,
)
from .arguments import Batch, Results, Spec, Tensors
from .numerics import decode_e4m3, dot, narrow, widen
from .parts import (
    JOIN_TILE,
    Cut,
    in_units,
    join_parts,
    read_cut,
    record_teams,
    store_output,
    store_part,
    store_statistics,
    store_units,
)
from .schedule import WHOLE, Job, begin_walk, has_job, take_job
from .softmax import begin_state, cap_scores, fold_tile, load_columns, logit_scale

LATENT = tl.constexpr(mla_rows.LATENT_DIM)
ROPE = tl.constexpr(mla_rows.ROPE_DIM)
SCALES = tl.constexpr(mla_rows.SCALES)
SCALE_GROUP = tl.constexpr(mla_rows.SCALE_GROUP)
ROPE_OFFSET = tl.constexpr(mla_rows.ROPE_OFFSET)
LANES = tl.constexpr(256)


@triton.jit
def portable_attention(batch: Batch, io: Tensors, S: Spec) -> None:
    walk, first_team, last_team = begin_walk(batch, tl.arange(0, LANES), S)
    record_teams(io, first_team, last_team, S)
    while has_job(walk, S):
        job, walk = take_job(batch, walk, S)
        _attend(batch, io, job, S)


@triton.jit
def portable_join(results: Results, S: Spec) -> None:
    cut = read_cut(results, S)
    if cut.rows > 0:
        if cut.count <= 4:
            _join(results, cut, 2, S)
        else:
            _join(results, cut, 32, S)


@triton.jit
def _join(results: Results, cut: Cut, PARTS: tl.constexpr, S: Spec) -> None:
    COLUMNS: tl.constexpr = 64 if S.VALUE_WIDTH > 64 else S.VALUE_WIDTH
    segments = tl.arange(0, JOIN_TILE // (PARTS * COLUMNS))[None, :, None]
    columns = tl.arange(0, COLUMNS)[None, None, :]
    join_parts(results, cut, tl.arange(0, PARTS)[:, None, None], segments, columns, S)


@triton.jit
def _attend(batch: Batch, io: Tensors, job: Job, S: Spec) -> None:
    rows = tl.arange(0, S.ROWS)
    q_rows = query_rows(io, job, rows, S)
    q_main = load_columns(q_rows, rows < job.rows, 0, S.WIDTH, S.DIM, S.Q_COLUMN)
    if S.TAIL > 0:
        q_tail = load_columns(q_rows, rows < job.rows, S.WIDTH, S.TAIL, S.DIM, S.Q_COLUMN)
    dtype: tl.constexpr = q_main.dtype
    k_head = io.k_cache + job.kv_head.to(tl.int64) * S.K_HEAD
    v_head = io.v_cache + job.kv_head.to(tl.int64) * S.V_HEAD
    scale = logit_scale(io, S)

    acc, peak, total = begin_state(S.ROWS, S.VALUE_WIDTH)
    if S.SPARSE:
        tiles = count_listed_tiles(batch, job, tl.arange(0, LANES), S)
    else:
        tiles = job.tiles
        # A kernel cannot raise. A context that the table does not map gives NaN, which is noticed.
        total += tl.where(is_unmapped(batch, job, tl.arange(0, LANES), S), float("nan"), 0.0)

    # From 0: with a computed start, Triton loses track of which rows are aligned.
    for tile in range(tiles):
        positions = (job.first_key // S.KEYS + tile) * S.KEYS + tl.arange(0, S.KEYS)
        ids = read_ids(batch, job, positions, S)
        mapped = in_cache(batch, ids)
        k_rows = k_head + cache_offsets(ids, positions, S.K_PAGE, S.K_SLOT, S)
        if S.PACKED:
            k_main, k_tail = _load_packed(k_rows, mapped, dtype, S.NATIVE_FP8)
        else:
            k_main = load_columns(k_rows, mapped, 0, S.WIDTH, S.DIM, S.K_COLUMN)
            k_main = _decode(k_main, dtype, S)
            if S.TAIL > 0:
                k_tail = load_columns(k_rows, mapped, S.WIDTH, S.TAIL, S.DIM, S.K_COLUMN)
                k_tail = _decode(k_tail, dtype, S)
        scores = dot(q_main, tl.trans(k_main), tl.zeros([S.ROWS, S.KEYS], tl.float32))
        if S.TAIL > 0:
            scores = dot(q_tail, tl.trans(k_tail), scores)
        if S.MLA:
            values = k_main
        else:
            v_rows = v_head + cache_offsets(ids, positions, S.V_PAGE, S.V_SLOT, S)
            values = load_columns(v_rows, mapped, 0, S.VALUE_WIDTH, S.VALUE_DIM, S.V_COLUMN)
            values = _decode(values, dtype, S)
        if S.SPARSE:
            seen = mapped[None, :]
        else:
            seen = positions[None, :] >= first_seen(batch, job, rows, S)[:, None]
            seen &= positions[None, :] <= last_seen(batch, job, rows, S)[:, None]
        scores, factor = cap_scores(scores, scale, io, S)
        acc, peak, total = fold_tile(acc, peak, total, scores * factor, seen, values)

    acc *= store_statistics(io, job, rows, peak, total, S)[:, None]
    columns = tl.arange(0, S.VALUE_WIDTH)
    if S.PLANNED or job.part == WHOLE:
        store_output(io, job, rows, columns, narrow(acc, io.out.dtype.element_ty), S)
    else:
        sums, units = in_units(acc)
        store_units(io, job, rows, 0, units, S)
        store_part(io, job, rows, columns, sums, S)


@triton.jit
def _decode(tile: tl.tensor, dtype: tl.constexpr, S: Spec) -> tl.tensor:
    """An fp8 tile widens exactly. The weights never narrow to fp8, where small ones vanish."""
    if tile.dtype == tl.uint8:
        tile = narrow(decode_e4m3(tile, S.NATIVE_FP8), dtype)
    return tile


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
