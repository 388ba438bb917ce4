# mypy: allow-untyped-decorators
"""From the tensor cores' registers to the output or the workspace."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from ..arguments import Spec, Tensors
from ..parts import in_units, store_output, store_part, store_units
from ..schedule import WHOLE, Job
from .common import copy_layout

# Transposes 4 x 4 registers among four threads, for each of a thread's two rows.
_TRANSPOSE = gl.constexpr(
    "{ .reg .pred odd, high; .reg .b32 lane, bit, a<4>, sent; mov.b32 lane, %laneid;"
    " and.b32 bit, lane, 1; setp.ne.b32 odd, bit, 0;"
    " and.b32 bit, lane, 2; setp.ne.b32 high, bit, 0;"
    + "".join(
        f" selp.b32 sent, {low}, {high}, {upper}; shfl.sync.bfly.b32 sent, sent, {step}, 31, -1;"
        f" selp.b32 {new_low}, sent, {low}, {upper}; selp.b32 {new_high}, {high}, sent, {upper};"
        for row in (0, 1)
        for upper, step, low, high, new_low, new_high in (
            ("odd", 1, f"${8 + row}", f"${10 + row}", "a0", "a1"),
            ("odd", 1, f"${12 + row}", f"${14 + row}", "a2", "a3"),
            ("high", 2, "a0", "a2", f"${row}", f"${4 + row}"),
            ("high", 2, "a1", "a3", f"${2 + row}", f"${6 + row}"),
        )
    )
    + " }"
)
_EIGHT_REGISTERS = gl.constexpr(",".join(["=&r"] * 8 + ["r"] * 8))


@gluon.constexpr_function
def _vector_layout(columns: int, groups: int) -> gl.DistributedLinearLayout:
    """As a product's layout, but a thread has runs of eight columns in place of two."""
    own = columns // groups
    steps = [1 << bit for bit in range(own.bit_length() - 1)]
    return gl.DistributedLinearLayout(
        reg_bases=[[0, step] for step in steps if step not in (8, 16)] + [[8, 0]],
        lane_bases=[[0, 8], [0, 16], [1, 0], [2, 0], [4, 0]],
        warp_bases=[[16, 0], [32, 0]] + ([[0, own]] if groups == 2 else []),
        block_bases=[],
        shape=[64, columns],
    )


@gluon.jit
def _in_vectors(halves: gl.tensor) -> gl.tensor:
    """The same values, laid out for 16-byte stores. ``convert_layout`` would need shared memory."""
    WIDTH: gl.constexpr = halves.shape[1]
    traded = gl.inline_asm_elementwise(
        _TRANSPOSE, _EIGHT_REGISTERS, [halves], halves.dtype, is_pure=False, pack=16
    )
    traded = traded.reshape([64, WIDTH // 32, 4, 4, 2]).permute(0, 1, 3, 2, 4).reshape([64, WIDTH])
    return gl.convert_layout(traded, _vector_layout(WIDTH, gl.num_warps() // 4), True)


@gluon.jit
def _indices(FIRST_ROW: gl.constexpr, tile: gl.tensor) -> tuple[gl.tensor, gl.tensor]:
    rows = FIRST_ROW + gl.arange(0, tile.shape[0], gl.SliceLayout(1, tile.type.layout))
    return rows, gl.arange(0, tile.shape[1], gl.SliceLayout(0, tile.type.layout))


@gluon.jit
def store_sums(
    io: Tensors, job: Job, FIRST_ROW: gl.constexpr, sums: gl.tensor, factor: gl.tensor, S: Spec
) -> None:
    """Store 64 of a job's rows."""
    sums *= factor[:, None]
    if S.PLANNED or job.part == WHOLE:
        if io.out.dtype.element_ty == gl.float32:
            values = sums
        else:
            values = _in_vectors(sums.to(io.out.dtype.element_ty))
        store_output(io, job, *_indices(FIRST_ROW, values), values, S)
    else:
        halves, units = in_units(sums.reshape([64, S.SPANS, S.VALUE_WIDTH // S.SPANS]))
        rows, spans = _indices(FIRST_ROW, units)
        store_units(io, job, rows[:, None], spans[None, :], units, S)
        halves = gl.convert_layout(halves.reshape(sums.shape), sums.type.layout, True)
        vectors = _in_vectors(halves)
        store_part(io, job, *_indices(FIRST_ROW, vectors), vectors, S)


@gluon.jit
def store_transposed(io: Tensors, job: Job, sums: gl.tensor, factor: gl.tensor, S: Spec) -> None:
    """Store a job whose rows are the columns of ``sums``, by way of shared memory."""
    sums = (sums * factor[None, :]).permute(1, 0)
    if S.PLANNED or job.part == WHOLE:
        values = gl.convert_layout(sums.to(io.out.dtype.element_ty), copy_layout(4))
        store_output(io, job, *_indices(0, values), values, S)
    else:
        halves, units = in_units(sums)
        store_units(io, job, gl.arange(0, S.ROWS, units.type.layout), 0, units, S)
        vectors = gl.convert_layout(halves, copy_layout(4))
        store_part(io, job, *_indices(0, vectors), vectors, S)
