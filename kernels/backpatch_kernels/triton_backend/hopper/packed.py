# mypy: allow-untyped-decorators
"""Tiles of 656-byte rows. The bytes land in the back half of a tile, and widen in place."""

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

BYTES = gl.constexpr(gl.NVMMASharedLayout(128, 8, 2))
# A warp owns eight rows, so it overwrites no other's bytes. Adjacent threads take different rows,
# which the swizzle puts in different banks.
WIDEN = gl.constexpr(gl.BlockedLayout([1, 16], [8, 4], [8, 1], [0, 1]))


@gluon.jit
def copy_packed(
    latent: gl.shared_memory_descriptor,
    rope: gl.shared_memory_descriptor,
    rows: gl.tensor,
    live: gl.tensor,
) -> None:
    pairs = gl.multiple_of(rows.to(gl.pointer_type(latent.dtype)), 16)
    copy_rows(latent.slice(LATENT // 2, LATENT // 2, 1), pairs, live, LATENT // 2)
    copy_rows(rope, pairs + ROPE_OFFSET // 2, live, 64)


@gluon.jit
def read_scales(
    batch: Batch, io: Tensors, job: Job, tile: gl.tensor, S: Spec
) -> tuple[gl.tensor, ...]:
    positions = job.first_key + tile * 64 + gl.arange(0, 64, gl.SliceLayout(1, WIDEN))
    ids = read_ids(batch, job, positions, S)
    rows = io.k_cache + cache_offsets(ids, positions, S.K_PAGE, S.K_SLOT, S)
    scales = (rows + LATENT).to(gl.pointer_type(gl.float32))
    live = in_cache(batch, ids)
    return (
        gl.load(scales, live, 0.0),
        gl.load(scales + 1, live, 0.0),
        gl.load(scales + 2, live, 0.0),
        gl.load(scales + 3, live, 0.0),
    )


@gluon.jit
def widen_tile(
    latent: gl.shared_memory_descriptor, rope: gl.shared_memory_descriptor, scales: gl.tuple
) -> None:
    """Taken in order, no group of values overwrites the bytes of a later one."""
    codes = latent._reinterpret(gl.float8e4nv, [64, 2 * LATENT], BYTES)
    for group in gl.static_range(SCALES):
        values = codes.slice(LATENT + group * SCALE_GROUP, SCALE_GROUP, 1).load(WIDEN)
        values = values.to(gl.float32) * scales[group][:, None]
        latent.slice(group * SCALE_GROUP, SCALE_GROUP, 1).store(values.to(latent.dtype))
    if rope.dtype != gl.bfloat16:
        stored = rope._reinterpret(gl.bfloat16, [64, 64], OPERAND).load(WIDEN)
        rope.store(stored.to(gl.float32).to(rope.dtype))
