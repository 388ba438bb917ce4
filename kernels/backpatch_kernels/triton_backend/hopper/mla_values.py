# mypy: allow-untyped-decorators
"""The two warp groups of the MLA kernel that fetch tiles and sum their weighted values."""

from typing import NamedTuple

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import (
    async_copy,
    mbarrier,
    warpgroup_mma,
    warpgroup_mma_wait,
)

from ..addressing import count_listed_tiles, query_rows
from ..arguments import Batch, Spec, Tensors
from ..schedule import Job, Walk, has_job, take_job
from .common import (
    copy_layout,
    copy_rows,
    product_layout,
    sync_warps,
    warp_lanes,
    whole_in_each_warp,
)
from .packed import fetch_keys, finish_widening, read_scales, tile_ids, widen_group
from .results import store_sums

SUMS = gl.constexpr(product_layout(512, 2))
COPY = gl.constexpr(copy_layout(8))


class Shared(NamedTuple):
    latent: gl.shared_memory_descriptor
    rope: gl.shared_memory_descriptor
    filled: gl.shared_memory_descriptor
    q_rest: gl.shared_memory_descriptor
    q_rope: gl.shared_memory_descriptor
    # The scorer's messages, one at a time: that it has the queries, each tile's decay, and at last
    # the factor that finishes the sums.
    message: gl.shared_memory_descriptor
    posted: gl.shared_memory_descriptor
    taken: gl.shared_memory_descriptor


class Outset(NamedTuple):
    """What was read of a job's table when its first tile was fetched."""

    second_ids: gl.tensor
    third_ids: gl.tensor


@gluon.jit
def count_tiles(batch: Batch, job: Job, S: Spec) -> gl.tensor:
    tiles = job.tiles
    if S.SPARSE:
        tiles = count_listed_tiles(batch, job, warp_lanes(256), S)
    return tiles


@gluon.jit
def _fetch_keys(
    batch: Batch,
    io: Tensors,
    job: Job,
    tile: gl.tensor,
    ids: gl.tensor,
    shared: Shared,
    stage: gl.tensor,
    S: Spec,
) -> None:
    fetch_keys(batch, io, job, tile, ids, shared.latent, shared.rope, stage, S)
    _finish_copy(shared, stage, S)


@gluon.jit
def _finish_copy(shared: Shared, stage: gl.tensor, S: Spec) -> None:
    if S.PACKED:
        async_copy.commit_group()
    else:
        async_copy.mbarrier_arrive(shared.filled.index(stage), increment_count=False)


@gluon.jit
def _begin_fetching(
    batch: Batch, io: Tensors, job: Job, shared: Shared, stage: gl.tensor, S: Spec
) -> Outset:
    """Fetch a job's queries into ``stage``, and its first keys into the next."""
    # The table is read first, as a load behind the copies would wait for them all.
    ids = tile_ids(batch, job, 0, COPY, S)
    second_ids = tile_ids(batch, job, 1, COPY, S)
    third_ids = tile_ids(batch, job, 2, COPY, S)
    rows = gl.arange(0, 64, gl.SliceLayout(1, COPY))
    q_rows = query_rows(io, job, rows, S)
    copy_rows(shared.latent.index(stage), q_rows, rows < job.rows, 512)
    copy_rows(shared.q_rope, q_rows + 512, rows < job.rows, 64)
    _finish_copy(shared, stage, S)
    _fetch_keys(batch, io, job, 0, ids, shared, (stage + 1) % 3, S)
    return Outset(second_ids, third_ids)


@gluon.jit
def sum_values(batch: Batch, io: Tensors, walk: Walk, shared: Shared, S: Spec) -> None:
    stage = 0
    parity = 0
    busy = has_job(walk, S)
    if busy:
        job, walk = take_job(batch, walk, S)
        outset = _begin_fetching(batch, io, job, shared, stage, S)
        while busy:
            if S.PACKED:
                sums, stage, parity = _sum_packed_tiles(
                    batch, io, job, outset, shared, stage, parity, S
                )
            else:
                sums, stage, parity = _sum_tiles(batch, io, job, outset, shared, stage, parity, S)
            mbarrier.wait(shared.posted, parity)
            factors = shared.message.load(gl.SliceLayout(1, SUMS))
            mbarrier.arrive(shared.taken)
            parity ^= 1
            # The next job's loads overlap this one's stores.
            finished_job = job
            busy = has_job(walk, S)
            if busy:
                job, walk = take_job(batch, walk, S)
                outset = _begin_fetching(batch, io, job, shared, stage, S)
            store_sums(io, finished_job, 0, sums, factors, S)


@gluon.jit
def _begin_adding(
    shared: Shared, stage: gl.tensor, parity: gl.tensor, sums: gl.tensor, S: Spec
) -> gl.tensor:
    mbarrier.wait(shared.posted, parity)
    decays = shared.message.load(whole_in_each_warp(64, 8))
    if gl.max((decays != 1.0).to(gl.int32), 0) != 0:
        sums *= shared.message.load(gl.SliceLayout(1, SUMS))[:, None]
    mbarrier.arrive(shared.taken)
    weights = shared.rope.index(stage)
    return warpgroup_mma(weights, shared.latent.index(stage), sums, is_async=True)


@gluon.jit
def _sum_tiles(
    batch: Batch,
    io: Tensors,
    job: Job,
    outset: Outset,
    shared: Shared,
    stage: gl.tensor,
    parity: gl.tensor,
    S: Spec,
) -> tuple[gl.tensor, ...]:
    """Each step uses one tile, and fetches the one three later into its place."""
    tiles = count_tiles(batch, job, S)
    if tiles > 1:
        _fetch_keys(batch, io, job, 1, outset.second_ids, shared, (stage + 2) % 3, S)
    mbarrier.wait(shared.posted, parity)
    mbarrier.arrive(shared.taken)
    if tiles > 2:
        _fetch_keys(batch, io, job, 2, outset.third_ids, shared, stage, S)
    sums = gl.zeros([64, 512], gl.float32, SUMS)
    for tile in range(tiles):
        ids = tile_ids(batch, job, tile + 3, COPY, S)
        stage = gl.where(stage == 2, 0, stage + 1)
        parity ^= 1
        sums = warpgroup_mma_wait(0, deps=[_begin_adding(shared, stage, parity, sums, S)])
        sync_warps()  # Both groups have used the tile.
        if tile + 3 < tiles:
            _fetch_keys(batch, io, job, tile + 3, ids, shared, stage, S)
    return sums, (stage + 1) % 3, parity ^ 1


@gluon.jit
def _begin_widening(shared: Shared, stage: gl.tensor) -> gl.tuple:
    sync_warps()  # Every warp's copies have arrived.
    scales = read_scales(shared.latent.index(stage))
    widen_group(shared.latent.index(stage), scales, 0)
    return scales


@gluon.jit
def _sum_packed_tiles(
    batch: Batch,
    io: Tensors,
    job: Job,
    outset: Outset,
    shared: Shared,
    stage: gl.tensor,
    parity: gl.tensor,
    S: Spec,
) -> tuple[gl.tensor, ...]:
    """Each step widens one tile while it uses the one two before, whose place the next takes."""
    _fetch_keys(batch, io, job, 1, outset.second_ids, shared, (stage + 2) % 3, S)
    ids = tile_ids(batch, job, 3, COPY, S)
    tiles = count_tiles(batch, job, S)
    async_copy.wait_group(2)
    mbarrier.arrive(shared.filled.index(stage))
    for tile in range(gl.minimum(tiles, 2)):
        arrived = (stage + 1 + tile) % 3
        async_copy.wait_group(1)
        scales = _begin_widening(shared, arrived)
        if tile == 0:
            mbarrier.wait(shared.posted, parity)
            mbarrier.arrive(shared.taken)
            _fetch_keys(batch, io, job, 2, outset.third_ids, shared, stage, S)
        finish_widening(shared.latent.index(arrived), shared.rope.index(arrived), scales)
        mbarrier.arrive(shared.filled.index(arrived))

    sums = gl.zeros([64, 512], gl.float32, SUMS)
    for tile in range(tiles - 2):
        arrived = stage
        stage = gl.where(stage == 2, 0, stage + 1)
        parity ^= 1
        pending = _begin_adding(shared, stage, parity, sums, S)
        next_ids = tile_ids(batch, job, tile + 4, COPY, S)
        async_copy.wait_group(0)
        scales = _begin_widening(shared, arrived)
        sums = warpgroup_mma_wait(0, deps=[pending])
        sync_warps()  # Both groups have used the tile.
        _fetch_keys(batch, io, job, tile + 3, ids, shared, stage, S)
        finish_widening(shared.latent.index(arrived), shared.rope.index(arrived), scales)
        mbarrier.arrive(shared.filled.index(arrived))
        ids = next_ids

    for _ in range(gl.minimum(tiles, 2)):
        stage = gl.where(stage == 2, 0, stage + 1)
        parity ^= 1
        sums = warpgroup_mma_wait(0, deps=[_begin_adding(shared, stage, parity, sums, S)])
    async_copy.wait_group(0)
    return sums, (stage + 1) % 3, parity ^ 1
