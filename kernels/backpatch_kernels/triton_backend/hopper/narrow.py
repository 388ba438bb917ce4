# mypy: allow-untyped-decorators
"""MLA with few query rows, for Hopper: dense, sparse, and sparse with 656-byte rows.

A program is one warp group. Its products have a row for each key and a column for each query row,
so the tensor cores do no work for query rows that are not there.
"""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import (
    async_copy,
    fence_async_shared,
    warpgroup_mma,
    warpgroup_mma_wait,
)

from ..addressing import (
    count_listed_tiles,
    in_cache,
    is_unmapped,
    last_seen,
    query_rows,
)
from ..arguments import Batch, Spec, Tensors
from ..numerics import LN2
from ..parts import store_statistics
from ..schedule import Job, has_job, take_job
from .common import (
    OPERAND,
    VECTOR,
    begin_program,
    copy_layout,
    copy_rows,
    hidden_index,
    product_layout,
    sync_warps,
    warp_lanes,
)
from .narrow_steps import (
    outgrows_peak,
    raise_peak,
    share_weights,
    sum_all_keys,
    sum_own_keys,
)
from .packed import fetch_keys, tile_ids, tile_positions, widen_at_once
from .results import store_transposed

COPY = gl.constexpr(copy_layout(4))


@gluon.jit
def narrow_attention(batch: Batch, io: Tensors, S: Spec) -> None:
    walk = begin_program(batch, io, S)
    while has_job(walk, S):
        job, walk = take_job(batch, walk, S)
        _attend(batch, io, job, S)


@gluon.jit
def _attend(batch: Batch, io: Tensors, job: Job, S: Spec) -> None:
    PRODUCT: gl.constexpr = product_layout(S.ROWS)
    ROW: gl.constexpr = gl.SliceLayout(0, PRODUCT)
    dtype: gl.constexpr = io.q.dtype.element_ty
    latent = gl.allocate_shared_memory(dtype, [S.STAGES, 64, 512], OPERAND)
    rope = gl.allocate_shared_memory(dtype, [S.STAGES, 64, 64], OPERAND)
    q_latent = gl.allocate_shared_memory(dtype, [1, S.ROWS, 512], OPERAND)
    q_rope = gl.allocate_shared_memory(dtype, [1, S.ROWS, 64], OPERAND)
    votes = gl.allocate_shared_memory(gl.int32, [4], VECTOR)

    # The table is read first, as a load behind the copies would wait for them all.
    ids = tile_ids(batch, job, 0, COPY, S)
    second_ids = tile_ids(batch, job, 1, COPY, S)
    copied_rows = gl.arange(0, S.ROWS, gl.SliceLayout(1, COPY))
    q_rows = query_rows(io, job, copied_rows, S)
    copy_rows(q_latent.index(0), q_rows, copied_rows < job.rows, 512)
    copy_rows(q_rope.index(0), q_rows + 512, copied_rows < job.rows, 64)
    fetch_keys(batch, io, job, 0, ids, latent, rope, 0, S)
    async_copy.commit_group()
    if S.STAGES == 2:
        if job.tiles > 1:
            fetch_keys(batch, io, job, 1, second_ids, latent, rope, 1, S)
        async_copy.commit_group()

    no_scores = gl.zeros([64, S.ROWS], gl.float32, PRODUCT)
    totals = sum_own_keys(no_scores)
    if S.SPARSE:
        tiles = count_listed_tiles(batch, job, warp_lanes(128), S)
    else:
        tiles = job.tiles
        unmapped = is_unmapped(batch, job, warp_lanes(128 if S.PAGE >= 16 else 1024), S)
        totals += gl.where(unmapped, float("nan"), 0.0)
    sums = gl.zeros([512, S.ROWS], gl.float32, PRODUCT)
    peak = gl.full([S.ROWS], float("-inf"), gl.float32, ROW)
    rows = gl.arange(0, S.ROWS, ROW)
    for tile in range(tiles):
        ids = tile_ids(batch, job, tile + S.STAGES, COPY, S)
        if S.SPARSE:
            seen = in_cache(batch, tile_ids(batch, job, tile, PRODUCT, S))[:, None]
        else:
            last = last_seen(batch, job, rows, S)
            seen = tile_positions(job, tile, PRODUCT)[:, None] <= last[None, :]
        keys = hidden_index(latent, 0, tile) if S.STAGES == 1 else latent.index(tile % S.STAGES)
        async_copy.wait_group(S.STAGES - 1)
        sync_warps()
        if S.PACKED:
            widen_at_once(latent.index(0), rope.index(0))
            fence_async_shared()
            sync_warps()
        q = hidden_index(q_rope, 0, tile).permute((1, 0))
        pending = warpgroup_mma(
            rope.index(tile % S.STAGES), q, no_scores, use_acc=False, is_async=True
        )
        q = hidden_index(q_latent, 0, tile).permute((1, 0))
        scores = warpgroup_mma_wait(0, deps=[warpgroup_mma(keys, q, pending, is_async=True)])
        logits = gl.where(seen, scores * (io.scale / LN2), float("-inf"))
        weights = gl.exp2(logits - peak[None, :])
        if outgrows_peak(weights, votes):
            weights, decay, peak, totals = raise_peak(logits, peak, totals)
            sums *= decay
        shared_weights = share_weights(weights.to(dtype))
        pending = warpgroup_mma(keys.permute((1, 0)), shared_weights, sums, is_async=True)
        totals += sum_own_keys(weights)
        sums, _ = warpgroup_mma_wait(0, deps=[pending, shared_weights])
        sync_warps()  # Every warp has used the tile.
        if tile + S.STAGES < tiles:
            later = tile + S.STAGES
            fetch_keys(batch, io, job, later, ids, latent, rope, later % S.STAGES, S)
        async_copy.commit_group()

    async_copy.wait_group(0)
    factor = store_statistics(io, job, rows, peak, sum_all_keys(totals, ROW), S)
    store_transposed(io, job, sums, factor, S)
