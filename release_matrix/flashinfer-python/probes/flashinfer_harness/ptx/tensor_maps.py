"""Bulk copies of a box of fp16 values, as described by the stand-in for cuTensorMapEncodeTiled."""

from __future__ import annotations

import numpy as np

from .control import mbarriers
from .machine import Lanes
from .opcodes import models

_CHUNK = 16  # bytes
_CHUNK_VALUES = 8


@models(
    "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes(?:.L2::cache_hint)?"
)
def _copy_boxes(lanes: Lanes, target: str, source: str, barrier: str, _hint: str = "") -> None:
    for thread in lanes.threads:
        lane = Lanes(lanes.machine, np.array([thread]))
        copied = _copy_box(lane, target, source)
        for mbarrier, _ in mbarriers(lane, barrier):
            mbarrier.arrive(awaited_bytes=-copied)


def _copy_box(lane: Lanes, target: str, source: str) -> int:
    """What lies outside the tensor arrives as zeros. Returns the number of bytes written."""
    memory = lane.machine.memory
    tensor_map, _, corner = source[1:-1].partition(", ")
    words = lane.read(tensor_map, "s64") + 8 * np.arange(10)
    fields = memory.load("generic", lane.threads.repeat(10), words, 8).view(np.int64)[:, 0]
    start, sizes, strides, box = fields[0], fields[1:4], fields[4:7], fields[7:]

    steps = np.array([_CHUNK_VALUES, 1, 1])
    offsets = np.indices([*(box // steps)[::-1]]).reshape(3, -1).T[:, ::-1] * steps
    coordinates = lane.read_vector(corner, "s32") + offsets
    inside = ((coordinates >= 0) & (coordinates + steps <= sizes)).all(axis=1)
    threads = lane.threads.repeat(len(inside))
    data = np.zeros((len(inside), _CHUNK), np.uint8)
    addresses = start + coordinates[inside] @ strides
    data[inside] = memory.load("global", threads[inside], addresses, _CHUNK)

    plain = lane.address(target, "shared") + _CHUNK * np.arange(len(inside))
    memory.store("shared", threads, plain ^ (plain >> 7) % 8 << 4, data)  # the 128-byte swizzle
    return data.size
