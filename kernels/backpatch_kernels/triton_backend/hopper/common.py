# mypy: allow-untyped-decorators
"""What the Hopper kernels share: layouts, copies, and a step of the online softmax."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import async_copy, mbarrier

from ..addressing import first_seen, last_seen
from ..arguments import Batch, Spec
from ..schedule import Job
from ..target import TRITON_VERSION

# Waits for the warps of one role.
sync_warps = gl.thread_barrier if TRITON_VERSION < (3, 7) else gl.barrier

# What the tensor cores read: rows of 128 bytes, swizzled.
OPERAND = gl.constexpr(gl.NVMMASharedLayout(128, 16, 2))


@gluon.constexpr_function
def product_layout(columns: int, groups: int = 1) -> gl.NVMMADistributedLayout:
    """64 rows of a product, whose columns are divided among warp groups."""
    return gl.NVMMADistributedLayout([3, 0], [4, groups], [16, columns // groups, 16])


@gluon.constexpr_function
def copy_layout(warps: int, run: int = 1) -> gl.BlockedLayout:
    """A thread copies 16 bytes from each of a run of rows, and eight threads a cache line."""
    return gl.BlockedLayout([run, 8], [4, 8], [warps, 1], [1, 0])


@gluon.constexpr_function
def whole_in_each_warp(count: int, warps: int) -> gl.BlockedLayout:
    """Every warp holds the whole vector, so scans and sums need no barrier."""
    return gl.BlockedLayout([count // 32], [32], [warps], [0])


@gluon.jit
def warp_lanes(COUNT: gl.constexpr) -> gl.tensor:
    return gl.arange(0, COUNT, whole_in_each_warp(COUNT, gl.num_warps()))


@gluon.jit
def make_barriers(COUNT: gl.constexpr, ARRIVALS: gl.constexpr) -> gl.shared_memory_descriptor:
    barriers = gl.allocate_shared_memory(gl.int64, [COUNT, 1], mbarrier.MBarrierLayout())
    for index in gl.static_range(COUNT):
        mbarrier.init(barriers.index(index), ARRIVALS)
    return barriers


@gluon.jit
def next_stage(stage: gl.tensor, phase: gl.tensor, STAGES: gl.constexpr) -> tuple[gl.tensor, ...]:
    wraps = stage == STAGES - 1
    return gl.where(wraps, 0, stage + 1), gl.where(wraps, phase ^ 1, phase)


@gluon.jit
def copy_rows(
    tile: gl.shared_memory_descriptor,
    rows: gl.tensor,
    live: gl.tensor,
    COLUMNS: gl.constexpr,
) -> None:
    """Start to copy ``COLUMNS`` from each live row. The rest of the tile becomes 0."""
    columns = gl.arange(0, tile.shape[1], gl.SliceLayout(0, rows.type.layout.parent))[None, :]
    mask = live[:, None]
    if tile.shape[1] > COLUMNS:
        mask = mask & (columns // 8 < COLUMNS // 8)
    async_copy.async_copy_global_to_shared(tile, rows[:, None] + columns, mask, ".cg")


@gluon.jit
def _finish_first(never_negative: gl.tensor) -> None:
    """Make ptxas finish these values before it goes on, by a branch on them that is never taken."""
    BRANCH: gl.constexpr = """{
        .reg .pred negative;
        setp.lt.f32 negative, $2, 0.0;
        setp.lt.or.f32 negative, $3, 0.0, negative;
        vote.sync.any.pred negative, negative, -1;
        @!negative bra.uni done;
        again: nanosleep.u32 1;
        @negative bra.uni again;
        done:
    } // $0 $1"""
    gl.inline_asm_elementwise(BRANCH, "=r,=r,r,r", [never_negative], gl.int32, False, 2)


@gluon.jit
def hide_unseen(
    batch: Batch, job: Job, rows: gl.tensor, first_key: gl.tensor, scores: gl.tensor, S: Spec
) -> gl.tensor:
    """Mask a dense job's tile. Most tiles lie within what every row sees, and skip this."""
    columns = gl.arange(0, S.KEYS, gl.SliceLayout(0, scores.type.layout))[None, :]
    # Each thread's columns differ from its first by constants, so each comparison is with one.
    own = columns & 6
    if first_key + S.KEYS - 1 > last_seen(batch, job, 0, S):
        last = (last_seen(batch, job, rows, S) - first_key)[:, None]
        scores = gl.where((columns & ~6) <= last - own, scores, float("-inf"))
    if not S.MLA and first_key < first_seen(batch, job, job.rows - 1, S):
        first = (first_seen(batch, job, rows, S) - first_key)[:, None]
        scores = gl.where((columns & ~6) >= first - own, scores, float("-inf"))
    return scores


@gluon.jit
def weigh(
    scores: gl.tensor,
    factor: gl.tensor,
    peak: gl.tensor,
    totals: gl.tensor,
    SLACK: gl.constexpr,
) -> tuple[gl.tensor, ...]:
    """A tile's weights, the decay of what came before, the new peak and the new ``totals``.

    The peak stays unless a logit passes it by ``SLACK``, so that most decays are exactly 1.
    ``totals`` is ``[rows, 4]``: each thread keeps its own sum, and they meet only at the end.
    """
    # By halves, as one long chain of maxima or sums would leave a lone warp waiting on each step.
    tops = scores
    for _ in gl.static_range(3 if scores.shape[1] == 64 else 4):
        tops = gl.max(tops.reshape([64, 2, tops.shape[1] // 2]), 1)
    top = gl.convert_layout(gl.max(tops, 1), peak.type.layout, True) * factor
    new_peak = gl.maximum(top, peak) if SLACK == 0 else gl.where(top > peak + SLACK, top, peak)
    # A row may have seen no key yet, and -inf minus -inf is NaN.
    shift = gl.where(new_peak == float("-inf"), 0.0, new_peak)
    decay = gl.exp2(peak - shift)
    _finish_first(decay)  # So a thread's two rows wait for their shuffles together.
    weights = gl.exp2(scores * factor - shift[:, None])
    sums = gl.sum(weights.reshape([64, scores.shape[1] // 16, 16]), 1)
    sums = gl.sum(gl.sum(sums.reshape([64, 2, 4, 2]), 3), 1)
    sums = gl.convert_layout(sums, totals.type.layout, assert_trivial=True)
    faded = totals * gl.convert_layout(decay, gl.SliceLayout(1, totals.type.layout), True)[:, None]
    return weights, decay, new_peak, faded + sums


@gluon.jit
def zero_totals() -> gl.tensor:
    LAYOUT: gl.constexpr = gl.DistributedLinearLayout(
        [[8, 0]], [[0, 1], [0, 2], [1, 0], [2, 0], [4, 0]], [[16, 0], [32, 0]], [], [64, 4]
    )
    return gl.zeros([64, 4], gl.float32, LAYOUT)
