# mypy: allow-untyped-decorators
"""The join for Hopper. It is launched while attention still runs."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from ..arguments import Results, Spec
from ..parts import JOIN_TILE, Cut, join_parts, read_cut


@gluon.jit
def start_joining_early() -> None:
    gl.inline_asm_elementwise(
        "griddepcontrol.launch_dependents; // $0", "=r", [], gl.int32, False, 1
    )


@gluon.jit
def hopper_join(results: Results, S: Spec) -> None:
    gl.inline_asm_elementwise("griddepcontrol.wait; // $0", "=r", [], gl.int32, False, 1)
    cut = read_cut(results, S)
    # The more parts, the more programs share the job, and the narrower is each one's tile.
    # A shallow tree, as each jump waits for code that is in no cache.
    if cut.rows > 0:
        if cut.count <= 16:
            if cut.count <= 2:
                _join(results, cut, 2, 64, S)
            elif cut.count <= 4:
                _join(results, cut, 4, 64, S)
            else:
                _join(results, cut, 16, 64, S)
        elif cut.count > 128:
            _join(results, cut, 256, 32, S)
        elif cut.count <= 32:
            _join(results, cut, 32, 32, S)
        else:
            _join(results, cut, 128, 32, S)


@gluon.constexpr_function
def _tile_layout(parts: int, columns: int) -> gl.BlockedLayout:
    """A thread has four vectors of eight values. Where it can, it has all the parts of each."""
    row_lanes = columns // 8
    lanes = min(max(parts // 4, 1), 32 // row_lanes)
    warps = max(parts // 4 // lanes, 1)
    return gl.BlockedLayout(
        [1, 1, 8], [lanes, 32 // row_lanes // lanes, row_lanes], [warps, 8 // warps, 1], [2, 1, 0]
    )


@gluon.jit
def _join(results: Results, cut: Cut, PARTS: gl.constexpr, COLUMNS: gl.constexpr, S: Spec) -> None:
    TILE: gl.constexpr = _tile_layout(PARTS, COLUMNS)
    SEGMENTS: gl.constexpr = JOIN_TILE // (PARTS * COLUMNS)
    numbers = gl.arange(0, PARTS, gl.SliceLayout(1, gl.SliceLayout(2, TILE)))[:, None, None]
    segments = gl.arange(0, SEGMENTS, gl.SliceLayout(0, gl.SliceLayout(2, TILE)))[None, :, None]
    columns = gl.arange(0, COLUMNS, gl.SliceLayout(0, gl.SliceLayout(1, TILE)))[None, None, :]
    join_parts(results, cut, numbers, segments, columns, S)
