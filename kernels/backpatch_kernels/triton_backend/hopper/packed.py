# mypy: allow-untyped-decorators
"""Fetches tiles of MLA keys. Of 656-byte rows, the codes land in a tile's back half and the scales
at its front, and they widen in place.
"""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from ... import mla_rows
from ..addressing import cache_offsets, in_cache, read_ids
from ..arguments import Batch, Spec, Tensors
from ..schedule import Job
from .common import OPERAND, copy_rows

LATENT = gl.constexpr(mla_rows.LATENT_DIM)
ROPE_OFFSET = gl.constexpr(mla_rows.ROPE_OFFSET)
SCALES = gl.constexpr(mla_rows.SCALES)
SCALE_GROUP = gl.constexpr(mla_rows.SCALE_GROUP)

_BYTES = gl.constexpr(gl.NVMMASharedLayout(128, 8, 2))
_FLOATS = gl.constexpr(gl.NVMMASharedLayout(128, 32, 2))


@gluon.constexpr_function
def _row_layout(vector: int, warps: int) -> gl.BlockedLayout:
    """Adjacent threads take different rows, which the swizzle puts in different banks."""
    return gl.BlockedLayout([1, vector], [8, 4], [warps, 1], [0, 1])


@gluon.jit
def tile_positions(job: Job, tile: gl.tensor, LAYOUT: gl.constexpr) -> gl.tensor:
    return (job.first_key // 64 + tile) * 64 + gl.arange(0, 64, gl.SliceLayout(1, LAYOUT))


@gluon.jit
def tile_ids(batch: Batch, job: Job, tile: gl.tensor, LAYOUT: gl.constexpr, S: Spec) -> gl.tensor:
    return read_ids(batch, job, tile_positions(job, tile, LAYOUT), S)


@gluon.jit
def fetch_keys(
    batch: Batch,
    io: Tensors,
    job: Job,
    tile: gl.tensor,
    ids: gl.tensor,
    latents: gl.shared_memory_descriptor,
    ropes: gl.shared_memory_descriptor,
    stage: gl.tensor,
    S: Spec,
) -> None:
    """Start to copy the tile with these ``tile_ids`` into one stage."""
    COPY: gl.constexpr = ids.type.layout.parent
    positions = tile_positions(job, tile, COPY)
    rows = io.k_cache + cache_offsets(ids, positions, S.K_PAGE, S.K_SLOT, S)
    latent = latents.index(stage)
    rope = ropes.index(stage)
    live = in_cache(batch, ids)
    if S.PACKED:
        pairs = gl.multiple_of(rows.to(gl.pointer_type(latent.dtype)), 16)
        copy_rows(latent.slice(LATENT // 2, LATENT // 2, 1), pairs, live, LATENT // 2)
        copy_rows(latent.slice(0, 64, 1), pairs + LATENT // 2, live, 2 * SCALES)
        copy_rows(rope, pairs + ROPE_OFFSET // 2, live, 64)
    else:
        copy_rows(latent, rows, live, LATENT)
        copy_rows(rope, rows + LATENT, live, 64)


@gluon.jit
def read_scales(latent: gl.shared_memory_descriptor) -> tuple[gl.tensor, ...]:
    floats = latent._reinterpret(gl.float32, [64, LATENT // 2], _FLOATS)
    scales = floats.slice(0, SCALES, 1).load(_row_layout(SCALES, gl.num_warps()))
    even, odd = scales.reshape([64, 2, 2]).split()
    first, third = even.split()
    second, fourth = odd.split()
    return first, second, third, fourth


@gluon.jit
def _read_codes(latent: gl.shared_memory_descriptor, GROUP: gl.constexpr) -> gl.tensor:
    codes = latent._reinterpret(gl.float8e4nv, [64, 2 * LATENT], _BYTES)
    group = codes.slice(LATENT + GROUP * SCALE_GROUP, SCALE_GROUP, 1)
    return group.load(_row_layout(16, gl.num_warps()))


@gluon.jit
def _store_values(
    latent: gl.shared_memory_descriptor, codes: gl.tensor, scales: gl.tuple, GROUP: gl.constexpr
) -> None:
    scale = gl.convert_layout(scales[GROUP], gl.SliceLayout(1, codes.type.layout), True)
    values = codes.to(gl.float32) * scale[:, None]
    latent.slice(GROUP * SCALE_GROUP, SCALE_GROUP, 1).store(values.to(latent.dtype))


@gluon.jit
def _match_rope(rope: gl.shared_memory_descriptor) -> None:
    if rope.dtype != gl.bfloat16:
        stored = rope._reinterpret(gl.bfloat16, [64, 64], OPERAND)
        rope.store(stored.load(_row_layout(16, gl.num_warps())).to(gl.float32).to(rope.dtype))


@gluon.jit
def widen_group(latent: gl.shared_memory_descriptor, scales: gl.tuple, GROUP: gl.constexpr) -> None:
    """Taken in order, no group of values overwrites the codes of a later one."""
    _store_values(latent, _read_codes(latent, GROUP), scales, GROUP)


@gluon.jit
def finish_widening(
    latent: gl.shared_memory_descriptor, rope: gl.shared_memory_descriptor, scales: gl.tuple
) -> None:
    """All that is left after the first group."""
    for group in gl.static_range(1, SCALES):
        widen_group(latent, scales, group)
    _match_rope(rope)


@gluon.jit
def widen_at_once(latent: gl.shared_memory_descriptor, rope: gl.shared_memory_descriptor) -> None:
    """For a warp group with registers for all the codes, which spares it most barriers."""
    scales = read_scales(latent)
    codes: gl.tuple = ()
    for group in gl.static_range(SCALES):
        codes += (_read_codes(latent, group),)
    for group in gl.static_range(SCALES):
        _store_values(latent, codes[group], scales, group)
    _match_rope(rope)
