"""A grid's state spaces. Every access is checked for bounds and alignment."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Union

import numpy as np
from numpy.typing import NDArray

from .program import PtxError

Array = NDArray[Any]
Selection = Union[slice, Array]

# Where each state space appears among generic addresses: above any host pointer.
WINDOWS = {"global": 0, "shared": 1 << 60, "local": 1 << 61, "param": 1 << 62}


@dataclass(frozen=True)
class Buffer:
    """Bytes at an address. Private memory has one row for each block or thread that owns a copy."""

    address: int
    data: NDArray[np.uint8]


class Memory:
    def __init__(
        self, buffers: Sequence[Buffer], parameter: bytes, shared: Array, local: Array
    ) -> None:
        self._threads_per_block = len(local) // len(shared)
        self._shared = Buffer(WINDOWS["shared"], shared)
        self._local = Buffer(WINDOWS["local"], local)
        self._parameter = Buffer(WINDOWS["param"], np.frombuffer(parameter, np.uint8))
        self._spaces = {
            "param": [self._parameter],
            "global": [*buffers],
            "shared": [self._shared],
            "local": [self._local],
            "generic": [self._shared, self._local, *buffers, self._parameter],
        }

    def load(self, space: str, threads: Array, addresses: Array, size: int) -> Array:
        """`size` bytes for each thread: [threads, size]."""
        values = np.empty(len(addresses), f"V{size}")
        for lanes, cells, index in self._locate(space, threads, addresses, size):
            values[lanes] = cells[index]
        return values.view(np.uint8).reshape(-1, size)

    def store(self, space: str, threads: Array, addresses: Array, values: Array) -> None:
        """Write one row of `values`, of any type, for each thread."""
        size = values.shape[1] * values.itemsize
        rows = np.ascontiguousarray(values).view(f"V{size}")[:, 0]
        for lanes, cells, index in self._locate(space, threads, addresses, size):
            cells[index] = rows[lanes]

    def _locate(
        self, space: str, threads: Array, addresses: Array, size: int
    ) -> Iterator[tuple[Selection, Array, tuple[Array, ...]]]:
        """For each buffer hit: the lanes that hit it, its cells of `size` bytes, and an index."""
        if (addresses & (size - 1)).any():
            raise PtxError(f"misaligned access of {size} bytes to {space} memory")
        addresses = addresses + WINDOWS.get(space, 0)
        missed = np.ones(len(addresses), bool)
        for buffer in self._spaces[space]:
            length = buffer.data.shape[-1] // size * size
            offsets = addresses - buffer.address
            hit = (offsets >= 0) & (offsets < length)
            if not hit.any():
                continue
            lanes = slice(None) if hit.all() else hit
            cells = buffer.data[..., :length].view(f"V{size}")
            yield lanes, cells, (*self._owners(buffer, threads[lanes]), offsets[lanes] // size)
            missed[lanes] = False
            if not missed.any():
                return
        if missed.any():
            address = addresses[missed][0] - WINDOWS.get(space, 0)
            raise PtxError(f"access outside {space} memory, at {address:#x}")

    def _owners(self, buffer: Buffer, threads: Array) -> tuple[Array, ...]:
        if buffer is self._shared:
            return (threads // self._threads_per_block,)
        return (threads,) if buffer is self._local else ()
