# mypy: allow-untyped-decorators
"""The join for Hopper. It is launched while attention still runs."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from ..arguments import Results, Spec
from ..parts import Cut, join_parts, read_cut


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
    if cut.rows > 0:
        if cut.count <= 2:
            _join(results, cut, 2, 128, 1, 1, S)
        elif cut.count <= 8:
            _join(results, cut, 8, 32, 1, 1, S)
        elif cut.count <= 32:
            _join(results, cut, 32, 8, 4, 1, S)
        else:
            _join(results, cut, 256, 1, 4, 8, S)


@gluon.jit
def _join(
    results: Results,
    cut: Cut,
    PARTS: gl.constexpr,
    SEGMENTS: gl.constexpr,
    LANES: gl.constexpr,
    WARPS: gl.constexpr,
    S: Spec,
) -> None:
    """So many lanes and warps divide the parts. The others divide the segments."""
    TILE: gl.constexpr = gl.BlockedLayout(
        [1, 1, 4], [LANES, 4 // LANES, 8], [WARPS, gl.num_warps() // WARPS, 1], [2, 1, 0]
    )
    numbers = gl.arange(0, PARTS, gl.SliceLayout(1, gl.SliceLayout(2, TILE)))[:, None, None]
    segments = gl.arange(0, SEGMENTS, gl.SliceLayout(0, gl.SliceLayout(2, TILE)))[None, :, None]
    columns = gl.arange(0, 32, gl.SliceLayout(0, gl.SliceLayout(1, TILE)))[None, None, :]
    join_parts(results, cut, numbers, segments, columns, S)
