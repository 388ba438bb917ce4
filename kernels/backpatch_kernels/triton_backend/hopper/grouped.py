# mypy: allow-untyped-decorators
"""Grouped-query attention for Hopper, from decode to prefill.

One warp group loads, running ahead across jobs. One or two others each take 64 rows of a block.
In its turn at the tensor cores, a group scores one tile and sums the values of the one before. Its
softmax then overlaps the other group's turn.
"""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import (
    mbarrier,
    warpgroup_mma,
    warpgroup_mma_wait,
)

from ..addressing import (
    is_unmapped,
)
from ..arguments import Batch, Spec, Tensors
from ..parts import record_teams, store_statistics
from ..schedule import Job, Walk, begin_walk, has_job, take_job
from ..softmax import cap_scores
from .common import (
    hide_unseen,
    make_barriers,
    next_stage,
    product_layout,
    warp_lanes,
    weigh,
    zero_totals,
)
from .grouped_loader import Ring, Rings, load_jobs, make_ring
from .join import start_joining_early
from .results import store_sums


@gluon.jit
def grouped_attention(batch: Batch, io: Tensors, S: Spec) -> None:
    GROUPS: gl.constexpr = S.ROWS // 64
    dtype: gl.constexpr = io.q.dtype.element_ty
    walk, first_team, last_team = begin_walk(batch, warp_lanes(128), S)
    record_teams(io, first_team, last_team, S)
    start_joining_early()
    queries = make_ring(dtype, GROUPS, 64, S.WIDTH, 1)
    rings = Rings(
        queries,
        make_ring(dtype, S.STAGES, S.KEYS, S.WIDTH, GROUPS),
        make_ring(dtype, S.STAGES, S.KEYS, S.VALUE_WIDTH, GROUPS),
        make_barriers(2, 1) if GROUPS == 2 else queries.freed,  # A lone group takes no turns.
    )
    if GROUPS == 1:
        gl.warp_specialize(
            [(_attend, (batch, io, walk, rings, 0, S)), (load_jobs, (batch, io, walk, rings, S))],
            [4],
            [96],
        )
    else:
        gl.warp_specialize(
            [
                (_attend, (batch, io, walk, rings, 0, S)),
                (_attend, (batch, io, walk, rings, 1, S)),
                (load_jobs, (batch, io, walk, rings, S)),
            ],
            [4, 4],
            [224, 56],
        )


@gluon.jit
def _await_turn(rings: Rings, turn: gl.tensor, GROUP: gl.constexpr, S: Spec) -> None:
    if S.ROWS == 128:
        mbarrier.wait(rings.turns.index(GROUP), turn ^ (1 - GROUP))


@gluon.jit
def _pass_turn(rings: Rings, turn: gl.tensor, GROUP: gl.constexpr, S: Spec) -> gl.tensor:
    if S.ROWS == 128:
        mbarrier.arrive(rings.turns.index(1 - GROUP))
    return turn ^ 1


@gluon.jit
def _await_tile(ring: Ring, stage: gl.tensor, phase: gl.tensor) -> gl.shared_memory_descriptor:
    mbarrier.wait(ring.filled.index(stage), phase)
    return ring.tiles.index(stage)


@gluon.jit
def _attend(
    batch: Batch,
    io: Tensors,
    walk: Walk,
    rings: Rings,
    GROUP: gl.constexpr,
    S: Spec,
) -> None:
    SCORES: gl.constexpr = product_layout(S.KEYS)
    SUMS: gl.constexpr = product_layout(S.VALUE_WIDTH)
    WEIGHTS: gl.constexpr = gl.DotOperandLayout(0, SUMS, 2)
    # A lone group has more registers than each of two.
    ROOM: gl.constexpr = 256 if S.ROWS == 64 else 128
    Q_IN_REGISTERS: gl.constexpr = S.WIDTH + S.VALUE_WIDTH <= ROOM
    dtype: gl.constexpr = io.q.dtype.element_ty
    rows = GROUP * 64 + gl.arange(0, 64, gl.SliceLayout(1, SCORES))
    no_scores = gl.zeros([64, S.KEYS], gl.float32, SCORES)
    stage = 0
    phase = 0
    job_phase = 0
    turn = 0
    while has_job(walk, S):
        job, walk = take_job(batch, walk, S)
        unmapped = is_unmapped(batch, job, warp_lanes(128 if S.PAGE >= 16 else 1024), S)
        peak = gl.full([64], float("-inf"), gl.float32, gl.SliceLayout(1, SCORES))
        totals = zero_totals() + gl.where(unmapped, float("nan"), 0.0)
        sums = gl.zeros([64, S.VALUE_WIDTH], gl.float32, SUMS)
        if Q_IN_REGISTERS:
            q = _await_tile(rings.q, GROUP, job_phase).load(gl.DotOperandLayout(0, SCORES, 2))
            mbarrier.arrive(rings.q.freed.index(GROUP))
        else:
            q = _await_tile(rings.q, GROUP, job_phase)
        job_phase ^= 1

        k = _await_tile(rings.k, stage, phase)
        _await_turn(rings, turn, GROUP, S)
        pending = warpgroup_mma(q, k.permute((1, 0)), no_scores, use_acc=False, is_async=True)
        turn = _pass_turn(rings, turn, GROUP, S)
        scores = warpgroup_mma_wait(0, deps=[pending])
        mbarrier.arrive(rings.k.freed.index(stage))
        scores, factor = _finish_scores(batch, io, job, rows, job.first_key, scores, S)
        wide_weights, decay, peak, totals = weigh(scores, factor, peak, totals, 0)
        pairs = _pair(wide_weights, dtype)

        for tile in range(1, job.tiles):
            weights = gl.convert_layout(_unpair(pairs, dtype), WEIGHTS, True)
            k_stage, k_phase = next_stage(stage, phase, S.STAGES)
            k = _await_tile(rings.k, k_stage, k_phase)
            _await_turn(rings, turn, GROUP, S)
            pending = warpgroup_mma(q, k.permute((1, 0)), no_scores, use_acc=False, is_async=True)
            sums *= gl.convert_layout(decay, gl.SliceLayout(1, SUMS))[:, None]
            pending_sums = warpgroup_mma(
                weights, _await_tile(rings.v, stage, phase), sums, is_async=True
            )
            turn = _pass_turn(rings, turn, GROUP, S)
            scores = warpgroup_mma_wait(1, deps=[pending])
            first_key = job.first_key + tile * S.KEYS
            scores, factor = _finish_scores(batch, io, job, rows, first_key, scores, S)
            wide_weights, decay, peak, totals = weigh(scores, factor, peak, totals, 0)
            sums, weights = warpgroup_mma_wait(0, deps=[pending_sums, weights])
            mbarrier.arrive(rings.k.freed.index(k_stage))
            mbarrier.arrive(rings.v.freed.index(stage))
            pairs = _pair(wide_weights, dtype)
            stage = k_stage
            phase = k_phase

        weights = gl.convert_layout(_unpair(pairs, dtype), WEIGHTS, True)
        if not Q_IN_REGISTERS:
            mbarrier.arrive(rings.q.freed.index(GROUP))
        sums *= gl.convert_layout(decay, gl.SliceLayout(1, SUMS))[:, None]
        pending_sums = warpgroup_mma(
            weights, _await_tile(rings.v, stage, phase), sums, is_async=True
        )
        total = gl.convert_layout(gl.sum(totals, 1), gl.SliceLayout(1, SCORES))
        sums, weights = warpgroup_mma_wait(0, deps=[pending_sums, weights])
        mbarrier.arrive(rings.v.freed.index(stage))
        stage, phase = next_stage(stage, phase, S.STAGES)
        normaliser = store_statistics(io, job, rows, peak, total, S)
        normaliser = gl.convert_layout(normaliser, gl.SliceLayout(1, SUMS))
        store_sums(io, job, GROUP * 64, sums, normaliser, S)


@gluon.jit
def _finish_scores(
    batch: Batch,
    io: Tensors,
    job: Job,
    rows: gl.tensor,
    first_key: gl.tensor,
    scores: gl.tensor,
    S: Spec,
) -> tuple[gl.tensor, gl.tensor]:
    scores, factor = cap_scores(scores, io.scale, io, S)
    return hide_unseen(batch, job, rows, first_key, scores, S), factor


@gluon.jit
def _pair(weights: gl.tensor, dtype: gl.constexpr) -> gl.tensor:
    """Two weights to a register. As halves, a loop would carry each in a register of its own."""
    PAIR: gl.constexpr = "bf16x2" if dtype == gl.bfloat16 else "f16x2"
    even, odd = weights.reshape([64, weights.shape[1] // 2, 2]).split()
    return gl.inline_asm_elementwise(
        f"cvt.rn.{PAIR}.f32 $0, $2, $1;", "=r,r,r", [even, odd], gl.int32, is_pure=False, pack=1
    )


@gluon.jit
def _unpair(pairs: gl.tensor, dtype: gl.constexpr) -> gl.tensor:
    halves = gl.join(pairs.to(gl.int16), (pairs >> 16).to(gl.int16))
    return halves.reshape([64, 2 * pairs.shape[1]]).to(dtype, bitcast=True)
