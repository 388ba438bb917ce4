# mypy: allow-untyped-decorators
"""The warp group that fills rings of tiles for grouped-query attention."""

from typing import NamedTuple

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import (
    async_copy,
    mbarrier,
)

from ..addressing import (
    cache_offsets,
    has_bad_length,
    in_cache,
    query_rows,
    read_ids,
)
from ..arguments import Batch, Spec, Tensors
from ..schedule import Walk, has_job, take_job
from .common import (
    OPERAND,
    copy_layout,
    copy_rows,
    make_barriers,
    next_stage,
)
from .mailbox import Mailbox, post_job


class Ring(NamedTuple):
    tiles: gl.shared_memory_descriptor
    filled: gl.shared_memory_descriptor


class Shared(NamedTuple):
    q: Ring  # A stage for each group that attends.
    k: Ring
    v: Ring
    q_freed: gl.shared_memory_descriptor
    # A stage's keys have been used, and so have the values of the stage before.
    freed: gl.shared_memory_descriptor
    turns: gl.shared_memory_descriptor  # Each group's, at the tensor cores.
    jobs: Mailbox


@gluon.jit
def make_ring(
    dtype: gl.constexpr, STAGES: gl.constexpr, ROWS: gl.constexpr, WIDTH: gl.constexpr
) -> Ring:
    tiles = gl.allocate_shared_memory(dtype, [STAGES, ROWS, WIDTH], OPERAND)
    return Ring(tiles, make_barriers(STAGES, 128))


@gluon.jit
def _fill(
    ring: Ring, stage: gl.tensor, rows: gl.tensor, live: gl.tensor, COLUMNS: gl.constexpr
) -> None:
    copy_rows(ring.tiles.index(stage), rows, live, COLUMNS)
    async_copy.mbarrier_arrive(ring.filled.index(stage), increment_count=False)


@gluon.constexpr_function
def _run_length(page: int, keys: int) -> int:
    return min(page & -page, keys // 16)


@gluon.constexpr_function
def _run_layout(run: int) -> gl.BlockedLayout:
    return gl.BlockedLayout([1, run], [4, 8], [4, 1], [1, 0])


@gluon.jit
def _spread(firsts: gl.tensor, STEP: gl.constexpr, RUN: gl.constexpr) -> gl.tensor:
    """From a value for each run to one for each key."""
    steps = gl.arange(0, RUN, gl.SliceLayout(0, _run_layout(RUN))).to(
        gl.int64 if STEP else gl.int32
    )
    each = (firsts[:, None] + steps[None, :] * STEP).reshape([firsts.shape[0] * RUN])
    return gl.convert_layout(each, gl.SliceLayout(1, copy_layout(4, RUN)), assert_trivial=True)


@gluon.jit
def _run_offsets(
    pages: gl.tensor,
    positions: gl.tensor,
    PAGE_STRIDE: gl.constexpr,
    SLOT_STRIDE: gl.constexpr,
    RUN: gl.constexpr,
    S: Spec,
) -> gl.tensor:
    """Counted in vectors until the end, so that Triton can see that each row is aligned."""
    firsts = cache_offsets(pages, positions, PAGE_STRIDE // 8, SLOT_STRIDE // 8, S)
    return _spread(firsts, SLOT_STRIDE // 8, RUN) * 8


@gluon.jit
def load_jobs(batch: Batch, io: Tensors, walk: Walk, shared: Shared, S: Spec) -> None:
    # A thread copies runs of keys that share a page, so it works out few addresses.
    RUN: gl.constexpr = _run_length(S.PAGE, S.KEYS)
    starts = gl.arange(0, S.KEYS // RUN, gl.SliceLayout(1, _run_layout(RUN))) * RUN
    offsets = gl.arange(0, S.KEYS, gl.SliceLayout(1, copy_layout(4, RUN)))
    stage = 0
    phase = 0
    job_phase = 0
    busy = has_job(walk, S)
    job, walk = take_job(batch, walk, S)
    next_pages = read_ids(batch, job, job.first_key // S.KEYS * S.KEYS + starts, S, RUN)
    post_job(shared.jobs, job_phase, job, busy, False)
    while busy:
        first_tile = job.first_key // S.KEYS
        faults = starts * 0 + has_bad_length(batch, job).to(gl.int32)
        k_head = io.k_cache + job.kv_head.to(gl.int64) * S.K_HEAD
        v_head = io.v_cache + job.kv_head.to(gl.int64) * S.V_HEAD
        for tile in range(first_tile, first_tile + job.tiles):
            positions = tile * S.KEYS + starts
            pages = next_pages
            next_pages = read_ids(batch, job, positions + S.KEYS, S, RUN)
            # A bit for each key of a run that may be read.
            skipped = gl.minimum(gl.maximum(job.begin - positions, 0), RUN)
            stop = gl.minimum(gl.maximum(job.end - positions, 0), RUN)
            wanted = ((1 << stop) - 1) & (-1 << skipped)
            bits = gl.where(in_cache(batch, pages), wanted, 0)
            faults |= bits ^ wanted
            live = _spread(bits, 0, RUN) & (1 << (offsets & (RUN - 1))) != 0
            k_rows = k_head + _run_offsets(pages, positions, S.K_PAGE, S.K_SLOT, RUN, S)
            _fill(shared.k, stage, k_rows, live, S.DIM)
            if tile == first_tile:  # After the keys, as the last job may still need its queries.
                for group in range(S.ROWS // 64):
                    rows = group * 64 + gl.arange(0, 64, gl.SliceLayout(1, copy_layout(4)))
                    mbarrier.wait(shared.q_freed.index(group), job_phase ^ 1)
                    _fill(shared.q, group, query_rows(io, job, rows, S), rows < job.rows, S.DIM)
                job_phase ^= 1
            v_rows = v_head + _run_offsets(pages, positions, S.V_PAGE, S.V_SLOT, RUN, S)
            following, phase = next_stage(stage, phase, S.STAGES)
            mbarrier.wait(shared.freed.index(following), phase ^ 1)
            _fill(shared.v, stage, v_rows, live, S.VALUE_DIM)
            stage = following
        busy = has_job(walk, S)
        if busy:
            job, walk = take_job(batch, walk, S)
            next_pages = read_ids(batch, job, job.first_key // S.KEYS * S.KEYS + starts, S, RUN)
        post_job(shared.jobs, job_phase, job, busy, gl.max(faults, 0) > 0)
    # A warp must outlive its copies.
    async_copy.commit_group()
    async_copy.wait_group(0)
