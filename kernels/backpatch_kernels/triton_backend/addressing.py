# mypy: allow-untyped-decorators
"""Where a job's queries, keys and results lie, and which keys each row sees.

Callers bring the ``arange`` tensors, so Triton and Gluon kernels both call these.
"""

import triton
import triton.language as tl

from .arguments import Batch, Spec, Tensors
from .schedule import Job


@triton.jit
def token_and_head(
    first_row: tl.tensor, kv_head: tl.tensor, rows: tl.tensor, S: Spec
) -> tuple[tl.tensor, tl.tensor]:
    row = (first_row + rows).to(tl.uint32)
    return (row // S.GROUP).to(tl.int64), (kv_head * S.GROUP + row % S.GROUP).to(tl.int64)


@triton.jit
def query_rows(io: Tensors, job: Job, rows: tl.tensor, S: Spec) -> tl.tensor:
    token, head = token_and_head(job.first_row, job.kv_head, rows, S)
    return io.q + (token * io.q_token_stride + head * io.q_head_stride) * S.Q_UNIT


@triton.jit
def read_ids(
    batch: Batch, job: Job, positions: tl.tensor, S: Spec, RUN: tl.constexpr = 1
) -> tl.tensor:
    """The page or slot at each position. -1 if the job may read none of the ``RUN`` from there."""
    table = batch.table + job.request.to(tl.int64) * batch.table_stride
    if S.SPARSE:
        columns = positions
        wanted = positions < job.end
    else:
        columns = (positions.to(tl.uint32) // S.PAGE).to(tl.int32)
        wanted = (positions >= job.begin - (RUN - 1)) & (positions < job.end)
    if S.TABLE_COLUMN != 1:
        columns = columns.to(tl.int64) * S.TABLE_COLUMN
    return tl.load(table + columns, wanted, other=-1)


@triton.jit
def in_cache(batch: Batch, ids: tl.tensor) -> tl.tensor:
    return (ids >= 0) & (ids < batch.id_limit)


@triton.jit
def cache_offsets(
    ids: tl.tensor,
    positions: tl.tensor,
    PAGE_STRIDE: tl.constexpr,
    SLOT_STRIDE: tl.constexpr,
    S: Spec,
) -> tl.tensor:
    if not S.SPARSE:
        slots = (positions.to(tl.uint32) % S.PAGE).to(tl.int64)
        offsets = ids.to(tl.int64) * PAGE_STRIDE + slots * SLOT_STRIDE
    elif PAGE_STRIDE == S.PAGE * SLOT_STRIDE:
        offsets = ids.to(tl.int64) * SLOT_STRIDE
    else:
        offsets = (ids // S.PAGE).to(tl.int64) * PAGE_STRIDE
        offsets += (ids % S.PAGE).to(tl.int64) * SLOT_STRIDE
    return offsets


@triton.jit
def first_seen(batch: Batch, job: Job, rows: tl.tensor, S: Spec) -> tl.tensor:
    """The first position that each row of a dense job sees."""
    return (job.first_row + rows) // S.GROUP + job.shift - batch.before


@triton.jit
def last_seen(batch: Batch, job: Job, rows: tl.tensor, S: Spec) -> tl.tensor:
    return tl.minimum((job.first_row + rows) // S.GROUP + job.shift + batch.after, job.end - 1)


@triton.jit
def has_bad_length(batch: Batch, job: Job) -> tl.tensor:
    length = tl.load(batch.seq_lens + job.request, job.request < batch.size, other=0)
    return (length < 0) | (length > batch.capacity)


@triton.jit
def is_unmapped(batch: Batch, job: Job, lanes: tl.tensor, S: Spec) -> tl.tensor:
    """Whether a dense job has a length or needs a page that the table and cache do not hold."""
    faults = lanes * 0 + has_bad_length(batch, job).to(tl.int32)
    table = batch.table + job.request.to(tl.int64) * batch.table_stride
    begin = tl.maximum(job.begin, job.first_key)
    stop = tl.where(begin < job.end, (job.end + S.PAGE - 1) // S.PAGE, 0)
    for first in range(begin // S.PAGE, stop, lanes.shape[0]):
        wanted = first + lanes < stop
        pages = tl.load(table + (first + lanes).to(tl.int64) * S.TABLE_COLUMN, wanted, other=-1)
        faults |= (wanted != in_cache(batch, pages)).to(tl.int32)
    return tl.max(faults, 0) > 0


@triton.jit
def count_listed_tiles(batch: Batch, job: Job, lanes: tl.tensor, S: Spec) -> tl.tensor:
    """A sparse job's tiles, less the run of -1 that ends a short context or a compacted shard."""
    end = job.first_key
    unscanned = job.end
    while (unscanned > job.first_key) & (end == job.first_key):
        positions = tl.maximum(unscanned - lanes.shape[0], job.first_key) + lanes
        found = in_cache(batch, read_ids(batch, job, positions, S))
        end = tl.max(tl.where(found, positions + 1, job.first_key), 0)
        unscanned -= lanes.shape[0]
    return tl.maximum((end - job.first_key + S.KEYS - 1) // S.KEYS, 1)
