# mypy: allow-untyped-decorators
"""What the Hopper kernels share: layouts, barriers, copies, and the start of a program."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import async_copy, mbarrier

from ..arguments import Batch, Spec, Tensors
from ..parts import record_teams
from ..schedule import begin_walk
from ..target import TRITON_VERSION
from .join import start_joining_early

# Waits for the warps of one role.
sync_warps = gl.thread_barrier if TRITON_VERSION < (3, 7) else gl.barrier

# What the tensor cores read: rows of 128 bytes, swizzled.
OPERAND = gl.constexpr(gl.NVMMASharedLayout(128, 16, 2))
VECTOR = gl.constexpr(gl.SwizzledSharedLayout(1, 1, 1, [0]))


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
def hidden_index(
    tiles: gl.shared_memory_descriptor, index: gl.tensor, small: gl.tensor
) -> gl.shared_memory_descriptor:
    """``tiles[index]``, in a way that seems to depend on a number below ``2 ** 30``.

    Where LLVM sees products use one tile twice, it keeps dozens of descriptors in registers.
    """
    return tiles.index(index + (small >> 30))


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
def begin_program(batch: Batch, io: Tensors, S: Spec) -> gl.tuple:
    walk, first_team, last_team = begin_walk(batch, warp_lanes(128), S)
    record_teams(io, first_team, last_team, S)
    start_joining_early()
    return walk
