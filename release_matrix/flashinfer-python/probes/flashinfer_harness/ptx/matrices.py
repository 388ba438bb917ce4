"""Tensor-core instructions, in fp16 with fp32 accumulators.

All of them spread an 8 x 8 tile over a warp in the same way: lane 4 * row + i holds columns 2 * i
and 2 * i + 1 of that row. A larger matrix is a column-major grid of such tiles.
"""

from __future__ import annotations

import numpy as np

from .machine import WARP, WARPGROUP, Lanes, elements
from .memory import Array
from .opcodes import models
from .program import PtxError

_SWIZZLE_BYTES = {1: 128, 2: 64, 3: 32}


def _gather(fragments: Array, rows: int) -> Array:
    """Each warp's matrix, [warps, rows, columns], from its lanes' values, [lanes, values]."""
    warps = len(fragments) // WARP
    # warp, row, pair, tile column, tile row, column in the pair
    tiles = fragments.reshape(warps, 8, 4, -1, rows // 8, 2)
    return tiles.transpose(0, 4, 1, 3, 2, 5).reshape(warps, rows, -1)


def _scatter(matrices: Array) -> Array:
    """The inverse of _gather."""
    warps, rows, _ = matrices.shape
    tiles = matrices.reshape(warps, rows // 8, 8, -1, 4, 2)
    return np.ascontiguousarray(tiles.transpose(0, 2, 4, 3, 1, 5)).reshape(warps * WARP, -1)


def _read_halves(lanes: Lanes, operand: str, rows: int) -> Array:
    return _gather(lanes.read_vector(operand, "b32").view(np.float16), rows)


@models("ldmatrix.sync.aligned(?P<trans>.trans)?.m8n8.x4.shared.b16", width=WARP)
@models("ldmatrix.sync.aligned.m8n8.x4(?P<trans>.trans).shared.b16", width=WARP)
def _load_tiles(lanes: Lanes, result: str, source: str, *, trans: str | None) -> None:
    """Each lane points at one row of four tiles."""
    tiles = lanes.load("shared", lanes.address(source, "shared"), 16).view(np.float16)
    if trans:
        tiles = tiles.reshape(-1, 8, 8).transpose(0, 2, 1)
    lanes.write_vector(result, _scatter(tiles.reshape(-1, WARP, 8)).view(np.uint32))


@models("stmatrix.sync.aligned.(?:m8n8.x4|x4.m8n8).shared.b16", width=WARP)
def _store_tiles(lanes: Lanes, target: str, source: str) -> None:
    rows = _read_halves(lanes, source, WARP).reshape(-1, 8)
    lanes.store("shared", lanes.address(target, "shared"), rows)


@models("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32", width=WARP)
def _multiply_in_warps(lanes: Lanes, result: str, a: str, b: str, addend: str) -> None:
    left = _read_halves(lanes, a, 16).astype(np.float32)
    right = _read_halves(lanes, b, 8).astype(np.float32).transpose(0, 2, 1)
    lanes.write_vector(result, _scatter(left @ right) + lanes.read_vector(addend, "f32"))


@models("wgmma.mma_async.sync.aligned.m64n[0-9]+k16.f32.f16.f16", width=WARPGROUP)
def _multiply_in_warpgroups(
    lanes: Lanes, result: str, a: str, b: str, accumulate: str, *options: str
) -> None:
    scale_a, scale_b, *transposed = map(int, options)
    if a[0] == "{":
        left = _read_halves(lanes, a, 16).reshape(-1, 64, 16).astype(np.float32)
    else:
        left = _read_described(lanes, a, 64, transposed[0])
    right = _read_described(lanes, b, 2 * len(elements(result)), transposed[-1])
    product = scale_a * scale_b * (left @ right.transpose(0, 2, 1))
    addend = np.where(lanes.read(accumulate, "pred")[:, None], lanes.read_vector(result, "f32"), 0)
    lanes.write_vector(result, _scatter(product.reshape(4 * len(product), 16, -1)) + addend)


def _read_described(lanes: Lanes, operand: str, rows: int, transposed: int) -> Array:
    """What each warpgroup's descriptor points at in shared memory: [warpgroups, rows, 16]."""
    descriptors = lanes.read(operand, "u64")[::WARPGROUP].tolist()
    addresses = np.stack([_chunk_addresses(each, rows, transposed) for each in descriptors])
    threads = lanes.threads[::WARPGROUP].repeat(addresses[0].size)
    data = lanes.machine.memory.load("shared", threads, addresses.ravel(), 16)
    matrices = data.view(np.float16).astype(np.float32).reshape(*addresses.shape[:2], -1)
    return matrices.transpose(0, 2, 1) if transposed else matrices


def _chunk_addresses(descriptor: int, rows: int, transposed: int) -> Array:
    """Where a matrix lies, as [lines, chunks] of 16 bytes. Transposed, a line is one column."""
    start, leading, stride = ((descriptor >> shift & 0x3FFF) << 4 for shift in (0, 16, 32))
    swizzle = _SWIZZLE_BYTES.get(descriptor >> 62)
    if swizzle is None or descriptor >> 49 & 7:
        raise PtxError("a matrix with no swizzle, or with a base offset, is not modelled")
    lines, values = (16, rows) if transposed else (rows, 16)
    line, byte = np.arange(lines)[:, None], np.arange(0, 2 * values, 16)
    plain = start + line // 8 * stride + line % 8 * swizzle
    plain = plain + byte // swizzle * leading + byte % swizzle
    swizzled: Array = plain ^ (plain >> 7) % (swizzle // 16) << 4
    return swizzled
