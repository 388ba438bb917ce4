"""The state of a running grid, and the view of it that one instruction gets."""

from __future__ import annotations

import enum
import functools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .memory import Array, Buffer, Memory, Selection
from .program import Kernel, PtxError

WARP = 32
WARPGROUP = 128

TYPES: dict[str, np.dtype[Any]] = {
    "pred": np.dtype(bool),
    **{f"f{bits}": np.dtype(f"f{bits // 8}") for bits in (16, 32, 64)},
    **{
        f"{ptx}{bits}": np.dtype(f"{kind}{bits // 8}")
        for ptx, kind in (("b", "u"), ("u", "u"), ("s", "i"))
        for bits in (8, 16, 32, 64)
    },
}
_FLOAT_BITS = {TYPES[f"f{bits}"]: TYPES[f"b{bits}"] for bits in (16, 32, 64)}

# The driver gives a cooperative launch a few zeroed bytes for its grid-wide barrier.
_GRID_BARRIER = 1 << 56


@dataclass(frozen=True)
class Launch:
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    parameter: bytes
    shared_bytes: int = 0
    shared_fill: int = 0  # the byte that an earlier kernel left all over shared memory


class State(enum.IntEnum):
    READY = 0
    YIELDED = 1  # runs again once no other thread can
    AT_BARRIER = 2
    EXITED = 3


@dataclass
class Barrier:
    arrived: int = 0
    waiting: list[Array] = field(default_factory=list)


@dataclass
class Mbarrier:
    expected: int
    arrived: int = 0
    phase: int = 0
    awaited_bytes: int = 0

    def arrive(self, threads: int = 0, awaited_bytes: int = 0) -> None:
        self.arrived += threads
        self.awaited_bytes += awaited_bytes
        if not self.awaited_bytes:
            phases, self.arrived = divmod(self.arrived, self.expected)
            self.phase += phases


class Machine:
    """Threads are numbered across the grid. A register is 64 bits for each of them."""

    def __init__(self, kernel: Kernel, launch: Launch, buffers: Sequence[Buffer]) -> None:
        self.kernel = kernel
        self._zeros = {*kernel.registers, "_", "0."}
        self.block_size = math.prod(launch.block)
        blocks = math.prod(launch.grid)
        self.size = blocks * self.block_size
        self.pc = np.zeros(self.size, np.int64)
        self.state = np.full(self.size, State.READY, np.int8)
        self.registers = _special_registers(launch)
        self.barriers: dict[tuple[int, int], Barrier] = {}  # by block and number
        self.mbarriers: dict[tuple[int, int], Mbarrier] = {}  # by block and address
        self.memory = Memory(
            [*buffers, Buffer(_GRID_BARRIER, np.zeros(8, np.uint8))],
            launch.parameter,
            shared=np.full((blocks, launch.shared_bytes), launch.shared_fill, np.uint8),
            local=np.zeros((self.size, kernel.local_bytes), np.uint8),
        )

    def define(self, operand: str) -> Array:
        """Make storage for an operand on its first use. A constant is a register like any other."""
        if operand.rstrip("0123456789") in self.kernel.registers or operand in self._zeros:
            register = np.zeros(self.size, np.uint64)
        elif operand in self.kernel.variables:
            register = np.full(self.size, self.kernel.variables[operand], np.uint64)
        else:
            register = np.full(self.size, _constant(operand), np.uint64)
        self.registers[operand] = register
        return register


def _constant(operand: str) -> int:
    if re.fullmatch(r"0[fF][0-9A-Fa-f]{8}|0[dD][0-9A-Fa-f]{16}", operand):
        return int(operand[2:], 16)
    if re.fullmatch(r"-?(0|[1-9]\d*|0[xX][0-9A-Fa-f]+)U?", operand):
        return int(operand.rstrip("U"), 0) % (1 << 64)
    raise PtxError(f"the operand {operand} is not modelled")


def _special_registers(launch: Launch) -> dict[str, Array]:
    threads = np.arange(math.prod(launch.grid) * math.prod(launch.block))
    block, thread = np.divmod(threads, math.prod(launch.block))
    values: dict[str, Any] = {
        "%laneid": thread % WARP,
        "%cluster_ctarank": 0,
        "%envreg1": _GRID_BARRIER >> 32,
        "%envreg2": _GRID_BARRIER & 0xFFFFFFFF,
    }
    for name, number, shape in (("tid", thread, launch.block), ("ctaid", block, launch.grid)):
        for axis, index, length in zip("xyz", np.unravel_index(number, shape, order="F"), shape):
            values[f"%{name}.{axis}"] = index
            values[f"%n{name}.{axis}"] = length
    return {name: np.full(len(threads), value, np.uint64) for name, value in values.items()}


@functools.cache
def elements(operand: str) -> tuple[str, ...]:
    """The registers of a vector operand, "{a, b}". A scalar is a vector of one."""
    return tuple(re.findall(r"[^{},\s]+", operand))


class Lanes:
    """The threads that execute an instruction together."""

    def __init__(self, machine: Machine, threads: Array) -> None:
        self.machine = machine
        self.threads = threads
        first, last = int(threads[0]), int(threads[-1])
        contiguous = last - first + 1 == len(threads)
        self._selection: Selection = slice(first, last + 1) if contiguous else threads
        self._whole = {1: True}

    def are_whole(self, width: int) -> bool:
        """Whether every warp, or warpgroup, that has a thread here has all of them here."""
        if width not in self._whole:
            present = len(np.unique(self.threads // width))
            self._whole[width] = present * width == len(self.threads)
        return self._whole[width]

    def where(self, condition: Array) -> Lanes | None:
        if condition.all():
            return self
        return Lanes(self.machine, self.threads[condition]) if condition.any() else None

    def read(self, operand: str, type_: str) -> Array:
        if operand[0] == "!":
            return ~self.read(operand[1:], "pred")
        bits, dtype = self._register(operand)[self._selection], TYPES[type_]
        if dtype.kind == "f":
            return bits.astype(_FLOAT_BITS[dtype]).view(dtype)
        return bits.astype(dtype)

    def write(self, operand: str, values: Array) -> None:
        """Signed values are sign-extended, as a load into a wider register needs."""
        if values.dtype.kind == "f":
            values = values.view(_FLOAT_BITS[values.dtype])
        self._register(operand)[self._selection] = values

    def read_vector(self, operand: str, type_: str) -> Array:
        """[lanes, elements]"""
        names = elements(operand)
        values = np.empty((len(self.threads), len(names)), TYPES[type_])
        for column, name in enumerate(names):
            values[:, column] = self.read(name, type_)
        return values

    def write_vector(self, operand: str, values: Array) -> None:
        for column, name in enumerate(elements(operand)):
            self.write(name, values[:, column])

    def address(self, operand: str, space: str) -> Array:
        """The value of "[base+offset]". Shared addresses are 32 bits wide, and wrap."""
        base, _, offset = operand[1:-1].partition("+")
        addresses = self.read(base, "s64") + int(offset or "0", 0)
        return addresses & 0xFFFFFFFF if space == "shared" else addresses

    def load(self, space: str, addresses: Array, size: int) -> Array:
        return self.machine.memory.load(space, self.threads, addresses, size)

    def store(self, space: str, addresses: Array, values: Array) -> None:
        self.machine.memory.store(space, self.threads, addresses, values)

    def enter(self, state: State) -> None:
        self.machine.state[self._selection] = state

    def jump(self, pc: int) -> None:
        self.machine.pc[self._selection] = pc

    def _register(self, operand: str) -> Array:
        register = self.machine.registers.get(operand)
        return self.machine.define(operand) if register is None else register
