"""Chooses which threads run next.

The ready threads that are furthest behind run together, up to the next label or branch. So threads
that took different paths meet again, and most instructions execute once for the whole grid.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

# These fill the opcode table.
from . import arithmetic, control, matrices, tensor_maps, transfers  # noqa: F401
from .machine import Lanes, Launch, Machine, State
from .memory import Array, Buffer
from .opcodes import model_of
from .program import Kernel, PtxError


def execute(
    kernel: Kernel, launch: Launch, buffers: Sequence[Buffer], *, max_turns: int = 100_000
) -> None:
    """Run a kernel to its end. `buffers` are all of global memory, and are changed in place."""
    machine = Machine(kernel, launch, buffers)
    joins = frozenset(kernel.labels.values())
    with np.errstate(all="ignore"):  # a GPU overflows and makes NaN in silence
        for _ in range(max_turns):
            ready = _ready_threads(machine)
            if not len(ready):
                return
            positions = machine.pc[ready]
            pc = int(positions.min())
            _take_turn(Lanes(machine, ready[positions == pc]), pc, joins)
    raise PtxError(f"the kernel has not ended after {max_turns} turns")


def _ready_threads(machine: Machine) -> Array:
    state = machine.state
    if not (state == State.READY).any():
        state[state == State.YIELDED] = State.READY
    ready = np.flatnonzero(state == State.READY)
    if not len(ready) and (state == State.AT_BARRIER).any():
        raise PtxError("deadlock: every remaining thread waits at a barrier")
    return ready


def _take_turn(lanes: Lanes, pc: int, joins: frozenset[int]) -> None:
    while True:
        instruction = lanes.machine.kernel.instructions[pc]
        try:
            model = model_of(instruction.opcode)
            if not lanes.are_whole(model.width):  # wait here for the rest of the warp
                lanes.jump(pc)
                lanes.enter(State.YIELDED)
                return
            pc += 1
            last = model.reschedules or pc in joins
            if last:
                lanes.jump(pc)
            guard = instruction.guard
            active = lanes.where(lanes.read(guard, "pred")) if guard else lanes
            if active is not None:
                if not active.are_whole(model.width):
                    raise PtxError("only part of a warp executes it")
                model.run(active, *instruction.operands)
        except PtxError as error:
            raise PtxError(f"{error}: {instruction}") from None
        if last:
            return
