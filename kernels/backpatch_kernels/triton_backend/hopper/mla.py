# mypy: allow-untyped-decorators
"""MLA in blocks of 64 query rows, for Hopper: dense, sparse, and sparse with 656-byte rows.

One warp group scores. It holds the queries in its registers, which leaves shared memory for three
tiles of keys, and writes each tile's weights over the tile's rotary part. Two more groups each sum
half of the values' columns while the next tile is scored, and refill the tile that they have used.
The queries of a job come through the same three stages, just ahead of its keys.
"""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import (
    fence_async_shared,
    mbarrier,
    warpgroup_mma,
    warpgroup_mma_wait,
)

from ..addressing import in_cache, is_unmapped, read_ids
from ..arguments import Batch, Spec, Tensors
from ..numerics import LN2
from ..parts import store_statistics
from ..schedule import Walk, has_job, take_job
from .common import (
    OPERAND,
    VECTOR,
    begin_program,
    make_barriers,
    next_stage,
    product_layout,
    sync_warps,
    warp_lanes,
)
from .mla_values import Shared, count_tiles, sum_values
from .softmax import hide_unseen, weigh, zero_totals

SCORES = gl.constexpr(product_layout(64))

# The scorer's registers hold this many columns of the queries, and the rest stay in shared memory.
# It has 184 when the other groups have their least, 160, and ptxas gives operands only 156 of them.
HELD = gl.constexpr(496)
# Weights may reach 2 ** 6 before a row's peak moves, which spares most tiles a rescaling.
_SLACK = gl.constexpr(6)


@gluon.jit
def mla_attention(batch: Batch, io: Tensors, S: Spec) -> None:
    dtype: gl.constexpr = io.q.dtype.element_ty
    walk = begin_program(batch, io, S)
    shared = Shared(
        gl.allocate_shared_memory(dtype, [3, 64, 512], OPERAND),
        gl.allocate_shared_memory(dtype, [3, 64, 64], OPERAND),
        make_barriers(3, 1 if S.PACKED else 256),
        gl.allocate_shared_memory(dtype, [64, 512 - HELD], gl.NVMMASharedLayout(32, 16, 2)),
        gl.allocate_shared_memory(dtype, [64, 64], OPERAND),
        gl.allocate_shared_memory(gl.float32, [64], VECTOR),
        make_barriers(1, 1).index(0),
        make_barriers(1, 1).index(0),
    )
    gl.warp_specialize(
        [(_score, (batch, io, walk, shared, S)), (sum_values, (batch, io, walk, shared, S))],
        [8],
        [160],
    )


@gluon.jit
def _score(batch: Batch, io: Tensors, walk: Walk, shared: Shared, S: Spec) -> None:
    ROW: gl.constexpr = gl.SliceLayout(1, SCORES)
    no_scores = gl.zeros([64, 64], gl.float32, SCORES)
    factor = io.scale / LN2
    stage = 0
    phase = 0
    parity = 0  # That of the next message.
    while has_job(walk, S):
        job, walk = take_job(batch, walk, S)
        peak = gl.full([64], float("-inf"), gl.float32, ROW)
        totals = zero_totals()
        if not S.SPARSE:
            unmapped = is_unmapped(batch, job, warp_lanes(128 if S.PAGE >= 16 else 1024), S)
            totals += gl.where(unmapped, float("nan"), 0.0)
        end = job.first_key + count_tiles(batch, job, S) * 64
        mbarrier.wait(shared.filled.index(stage), phase)
        q = _hold_queries(shared.latent.index(stage), shared.q_rest)
        mbarrier.wait(shared.taken, parity ^ 1)
        mbarrier.arrive(shared.posted)
        parity ^= 1
        stage, phase = next_stage(stage, phase, 3)

        for first_key in range(job.first_key, end, 64):
            rope = shared.rope.index(stage)
            if S.SPARSE:
                slots = read_ids(batch, job, first_key + warp_lanes(64), S)
            mbarrier.wait(shared.filled.index(stage), phase)
            if S.PACKED:
                if first_key > job.first_key and first_key + 64 < end:
                    # The last tile's sums go first, as the next fetch waits for them.
                    mbarrier.wait(shared.taken, parity ^ 1)
                fence_async_shared()  # Ordinary stores widened the tile.
            pending = warpgroup_mma(
                shared.q_rope, rope.permute((1, 0)), no_scores, use_acc=False, is_async=True
            )
            latent = shared.latent.index(stage)
            for piece in gl.static_range(5):
                keys = latent.slice(512 - (512 >> piece), 256 >> piece, 1)
                pending = warpgroup_mma(q[piece], keys.permute((1, 0)), pending, is_async=True)
            keys = latent.slice(HELD, 512 - HELD, 1)
            pending = warpgroup_mma(shared.q_rest, keys.permute((1, 0)), pending, is_async=True)
            if not S.PACKED and first_key > job.first_key:
                # Only now, so that the last tile's values are summed during this one's softmax.
                mbarrier.arrive(shared.posted)
            scores = warpgroup_mma_wait(0, deps=[pending])
            if S.SPARSE:
                scores = _hide_unlisted(scores, in_cache(batch, slots))
            else:
                scores = hide_unseen(batch, job, gl.arange(0, 64, ROW), first_key, scores, S)
            weights, decay, peak, totals = weigh(
                scores, factor, peak, totals, 0 if S.PEAKS else _SLACK
            )
            sync_warps()  # Every warp has read the rotary part.
            rope.store(weights.to(rope.dtype))
            mbarrier.wait(shared.taken, parity ^ 1)
            shared.message.store(decay)
            fence_async_shared()
            if S.PACKED:  # At once: its values are summed while a later tile widens.
                mbarrier.arrive(shared.posted)
            parity ^= 1
            stage, phase = next_stage(stage, phase, 3)

        if not S.PACKED:
            mbarrier.arrive(shared.posted)
        total = gl.convert_layout(gl.sum(totals, 1), ROW)
        factors = store_statistics(io, job, gl.arange(0, 64, ROW), peak, total, S)
        mbarrier.wait(shared.taken, parity ^ 1)
        shared.message.store(factors)
        mbarrier.arrive(shared.posted)
        parity ^= 1


@gluon.jit
def _hold_queries(
    tile: gl.shared_memory_descriptor, rest: gl.shared_memory_descriptor
) -> tuple[gl.tensor, ...]:
    """The first ``HELD`` columns, in pieces whose widths are powers of two."""
    HOLD: gl.constexpr = gl.DotOperandLayout(0, SCORES, 2)
    rest.store(tile.slice(HELD, 512 - HELD, 1).load(HOLD))
    return (
        tile.slice(0, 256, 1).load(HOLD),
        tile.slice(256, 128, 1).load(HOLD),
        tile.slice(384, 64, 1).load(HOLD),
        tile.slice(448, 32, 1).load(HOLD),
        tile.slice(480, 16, 1).load(HOLD),
    )


@gluon.jit
def _hide_unlisted(scores: gl.tensor, listed: gl.tensor) -> gl.tensor:
    """The flags travel from their threads to the scores' as the bits of two words."""
    lanes = warp_lanes(64)
    if gl.min(listed.to(gl.int32), 0) == 0:
        bits = listed.to(gl.int32) << (lanes % 32)
        low = gl.sum(gl.where(lanes < 32, bits, 0), 0)
        high = gl.sum(gl.where(lanes < 32, 0, bits), 0)
        columns = gl.arange(0, 64, gl.SliceLayout(0, SCORES))
        seen = (gl.where(columns < 32, low, high) >> (columns % 32)) & 1
        scores = gl.where(seen[None, :] != 0, scores, float("-inf"))
    return scores
