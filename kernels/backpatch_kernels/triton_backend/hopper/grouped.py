# mypy: allow-untyped-decorators
"""Grouped-query attention for Hopper, from decode to prefill.

One warp group loads, running ahead across jobs. Up to three others each take 64 rows of a block.
A group scores one tile and sums the values of the one before, and its softmax overlaps the others'
products. Two groups fall into that rhythm by themselves. Three are made to take turns.
"""

from typing import NamedTuple

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import (
    mbarrier,
    warpgroup_mma,
    warpgroup_mma_wait,
)

from ..arguments import Batch, Spec, Tensors
from ..parts import store_statistics
from ..schedule import Job
from ..softmax import cap_scores
from .common import VECTOR, begin_program, hidden_index, make_barriers, next_stage, product_layout
from .grouped_loader import Ring, Shared, load_jobs, make_ring
from .mailbox import await_job, collect_job, make_mailbox
from .results import store_sums
from .softmax import any_too_heavy, hide_unseen, sum_in_threads, weigh, zero_totals


class Place(NamedTuple):
    """Where a group is in the rings of keys and values, and in the round of turns."""

    stage: gl.tensor
    phase: gl.tensor
    turn: gl.tensor


@gluon.jit
def grouped_attention(batch: Batch, io: Tensors, S: Spec) -> None:
    GROUPS: gl.constexpr = S.ROWS // 64
    dtype: gl.constexpr = io.q.dtype.element_ty
    walk = begin_program(batch, io, S)
    q_freed = make_barriers(GROUPS, 1)
    shared = Shared(
        make_ring(dtype, GROUPS, 64, S.WIDTH),
        make_ring(dtype, S.STAGES, S.KEYS, S.WIDTH),
        make_ring(dtype, S.STAGES, S.KEYS, S.VALUE_WIDTH),
        q_freed,
        make_barriers(S.STAGES, GROUPS),
        make_barriers(GROUPS, 1) if GROUPS == 3 else q_freed,  # Fewer take no turns.
        make_mailbox(GROUPS),
    )
    if GROUPS == 1:
        gl.warp_specialize(
            [(_attend, (batch, io, shared, 0, S)), (load_jobs, (batch, io, walk, shared, S))],
            [4],
            [96],
        )
    elif GROUPS == 2:
        gl.warp_specialize(
            [
                (_attend, (batch, io, shared, 0, S)),
                (_attend, (batch, io, shared, 1, S)),
                (load_jobs, (batch, io, walk, shared, S)),
            ],
            [4, 4],
            [232, 40] if S.VALUE_WIDTH == 256 else [224, 56],
        )
    else:
        gl.warp_specialize(
            [
                (_attend, (batch, io, shared, 0, S)),
                (_attend, (batch, io, shared, 1, S)),
                (_attend, (batch, io, shared, 2, S)),
                (load_jobs, (batch, io, walk, shared, S)),
            ],
            [4, 4, 4],
            [160, 160, 32],
        )


@gluon.jit
def _await_turn(shared: Shared, turn: gl.tensor, GROUP: gl.constexpr, S: Spec) -> None:
    if S.ROWS == 192:
        mbarrier.wait(shared.turns.index(GROUP), turn ^ (1 if GROUP == 0 else 0))


@gluon.jit
def _pass_turn(shared: Shared, turn: gl.tensor, GROUP: gl.constexpr, S: Spec) -> gl.tensor:
    if S.ROWS == 192:
        mbarrier.arrive(shared.turns.index((GROUP + 1) % (S.ROWS // 64)))
    return turn ^ 1


@gluon.jit
def _await_tile(ring: Ring, stage: gl.tensor, phase: gl.tensor) -> gl.shared_memory_descriptor:
    mbarrier.wait(ring.filled.index(stage), phase)
    return ring.tiles.index(stage)


@gluon.jit
def _attend(batch: Batch, io: Tensors, shared: Shared, GROUP: gl.constexpr, S: Spec) -> None:
    votes = gl.allocate_shared_memory(gl.int32, [4], VECTOR)
    zero = gl.to_tensor(0)
    place = Place(zero, zero, zero)
    job_phase = 0
    busy, _ = await_job(shared.jobs, job_phase)
    while busy:
        job = collect_job(shared.jobs)
        mbarrier.wait(shared.q.filled.index(GROUP), job_phase)
        job_phase ^= 1
        if GROUP > 0 and job.rows <= GROUP * 64:
            place = _sit_out(job, shared, place, GROUP, S)
            busy, _ = await_job(shared.jobs, job_phase)
        else:
            pending, weights, peak, totals, place = _fold_tiles(
                batch, io, job, shared, votes, place, GROUP, S
            )
            total = gl.convert_layout(gl.sum(totals, 1), peak.type.layout)
            busy, unmapped = await_job(shared.jobs, job_phase)
            total += gl.where(unmapped, float("nan"), 0.0)
            rows = GROUP * 64 + gl.arange(0, 64, peak.type.layout)
            factor = store_statistics(io, job, rows, peak, total, S)
            sums, weights = warpgroup_mma_wait(0, deps=[pending, weights])
            factor = gl.convert_layout(factor, gl.SliceLayout(1, sums.type.layout))
            store_sums(io, job, GROUP * 64, sums, factor, S)


@gluon.jit
def _sit_out(job: Job, shared: Shared, place: Place, GROUP: gl.constexpr, S: Spec) -> Place:
    """Keep step through a job with no rows for this group, such as a decode among prefills."""
    stage, phase, turn = place
    mbarrier.arrive(shared.q_freed.index(GROUP))
    for _ in range(job.tiles):
        mbarrier.wait(shared.k.filled.index(stage), phase)
        _await_turn(shared, turn, GROUP, S)
        turn = _pass_turn(shared, turn, GROUP, S)
        mbarrier.arrive(shared.freed.index(stage))
        stage, phase = next_stage(stage, phase, S.STAGES)
    return Place(stage, phase, turn)


@gluon.jit
def _begin_scoring(q: gl.tensor, k: gl.shared_memory_descriptor, S: Spec) -> gl.tensor:
    no_scores = gl.zeros([64, S.KEYS], gl.float32, product_layout(S.KEYS))
    return warpgroup_mma(q, k.permute((1, 0)), no_scores, use_acc=False, is_async=True)


@gluon.jit
def _fold_tiles(
    batch: Batch,
    io: Tensors,
    job: Job,
    shared: Shared,
    votes: gl.shared_memory_descriptor,
    place: Place,
    GROUP: gl.constexpr,
    S: Spec,
) -> tuple[gl.tensor, ...]:
    """The sums, which are still pending on the last weights, those weights, and the statistics."""
    SCORES: gl.constexpr = product_layout(S.KEYS)
    SUMS: gl.constexpr = product_layout(S.VALUE_WIDTH)
    WEIGHTS: gl.constexpr = gl.DotOperandLayout(0, SUMS, 2)
    Q_IN_REGISTERS: gl.constexpr = S.WIDTH + S.VALUE_WIDTH <= 256 and S.ROWS <= 128
    dtype: gl.constexpr = io.q.dtype.element_ty
    rows = GROUP * 64 + gl.arange(0, 64, gl.SliceLayout(1, SCORES))
    stage, phase, turn = place
    if Q_IN_REGISTERS:
        q = shared.q.tiles.index(GROUP).load(gl.DotOperandLayout(0, SCORES, 2))
        mbarrier.arrive(shared.q_freed.index(GROUP))
    else:
        q = shared.q.tiles.index(GROUP)

    k = _await_tile(shared.k, stage, phase)
    _await_turn(shared, turn, GROUP, S)
    pending = _begin_scoring(q, k, S)
    turn = _pass_turn(shared, turn, GROUP, S)
    scores = warpgroup_mma_wait(0, deps=[pending])
    mbarrier.arrive(shared.freed.index(stage))
    scores, factor = _finish_scores(batch, io, job, rows, job.first_key, scores, S)
    peak = gl.full([64], float("-inf"), gl.float32, gl.SliceLayout(1, SCORES))
    wide_weights, _decay, peak, totals = weigh(scores, factor, peak, zero_totals(), 0)
    pairs = _pair(wide_weights, dtype)
    sums = gl.zeros([64, S.VALUE_WIDTH], gl.float32, SUMS)

    for tile in range(1, job.tiles):
        weights = gl.convert_layout(_unpair(pairs, dtype), WEIGHTS, assert_trivial=True)
        v = shared.v.tiles.index(stage)
        stage, phase = next_stage(stage, phase, S.STAGES)
        k = _await_tile(shared.k, stage, phase)  # The values were fetched before these.
        if not Q_IN_REGISTERS:
            q = hidden_index(shared.q.tiles, GROUP, tile)
        _await_turn(shared, turn, GROUP, S)
        pending = _begin_scoring(q, k, S)
        pending_sums = warpgroup_mma(weights, v, sums, is_async=True)
        turn = _pass_turn(shared, turn, GROUP, S)
        scores = warpgroup_mma_wait(1, deps=[pending])
        first_key = job.first_key + tile * S.KEYS
        scores, factor = _finish_scores(batch, io, job, rows, first_key, scores, S)
        wide_weights = gl.exp2(scores * factor - peak[:, None])
        added = sum_in_threads(wide_weights)
        too_heavy = any_too_heavy(added, votes)
        sums, weights = warpgroup_mma_wait(0, deps=[pending_sums, weights])
        pairs = _pair(wide_weights, dtype)
        if too_heavy:  # The weights took the scores' registers, so the tile is scored again.
            if not Q_IN_REGISTERS:
                q = hidden_index(shared.q.tiles, GROUP, stage)
                k = hidden_index(shared.k.tiles, stage, tile)
            scores = warpgroup_mma_wait(0, deps=[_begin_scoring(q, k, S)])
            scores, factor = _finish_scores(batch, io, job, rows, first_key, scores, S)
            wide_weights, decay, peak, totals = weigh(scores, factor, peak, totals, 0)
            sums *= gl.convert_layout(decay, gl.SliceLayout(1, SUMS))[:, None]
            pairs = _pair(wide_weights, dtype)
            added = zero_totals()
        totals += added
        mbarrier.arrive(shared.freed.index(stage))

    if not Q_IN_REGISTERS:
        mbarrier.arrive(shared.q_freed.index(GROUP))
    weights = gl.convert_layout(_unpair(pairs, dtype), WEIGHTS, assert_trivial=True)
    pending_sums = warpgroup_mma(weights, _await_tile(shared.v, stage, phase), sums, is_async=True)
    stage, phase = next_stage(stage, phase, S.STAGES)
    return pending_sums, weights, peak, totals, Place(stage, phase, turn)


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
