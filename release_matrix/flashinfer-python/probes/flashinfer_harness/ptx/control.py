"""Branches and barriers."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .machine import WARP, Barrier, Lanes, Mbarrier, State
from .memory import Array
from .opcodes import models
from .program import PtxError

_SHARED = "shared(?:::cta|::cluster)?"


@models("bra(?:.uni)?", reschedules=True)
def _branch(lanes: Lanes, label: str) -> None:
    lanes.jump(lanes.machine.kernel.labels[label])


@models("ret|exit", reschedules=True)
def _exit(lanes: Lanes) -> None:
    lanes.enter(State.EXITED)


@models("trap")
def _trap(lanes: Lanes) -> None:
    raise PtxError("the kernel trapped")


@models("cp.async.(?:commit_group|wait_group)")
@models(f"cp.async.mbarrier.arrive.{_SHARED}.b64")  # holds the phase open until copies finish
@models("wgmma.(?:fence|commit_group|wait_group).sync.aligned")
@models("fence.mbarrier_init.release.cluster|fence.proxy.async.shared::cta|membar.gl")
@models("prefetch.tensormap")
@models("setmaxnreg.(?:inc|dec).sync.aligned.u32")
@models("bar.warp.sync", width=WARP)
def _nothing(lanes: Lanes, *_operands: str) -> None:
    """Here every operation has finished, for all to see, before the next begins."""


def _by_block(lanes: Lanes, names: Array) -> Iterator[tuple[int, int, Lanes]]:
    """Split lanes by the barrier that they name: its block, its name there, and those lanes."""
    keys = lanes.threads // lanes.machine.block_size << 32 | names
    for key in np.unique(keys).tolist():
        yield key >> 32, key & 0xFFFFFFFF, Lanes(lanes.machine, lanes.threads[keys == key])


@models("bar(?:rier)?.(?P<action>sync|arrive)", reschedules=True)
def _barrier(lanes: Lanes, number: str, count: str = "", *, action: str) -> None:
    machine = lanes.machine
    for block, name, arriving in _by_block(lanes, lanes.read(number, "u32")):
        barrier = machine.barriers.setdefault((block, name), Barrier())
        barrier.arrived += len(arriving.threads)
        if action == "sync":
            arriving.enter(State.AT_BARRIER)
            barrier.waiting.append(arriving.threads)
        expected = int(arriving.read(count, "u32")[0]) if count else machine.block_size
        if barrier.arrived > expected:
            raise PtxError(f"{barrier.arrived} threads arrived at a barrier for {expected}")
        if barrier.arrived == expected:
            for threads in machine.barriers.pop((block, name)).waiting:
                machine.state[threads] = State.READY


def mbarriers(lanes: Lanes, operand: str) -> Iterator[tuple[Mbarrier, Lanes]]:
    for block, address, users in _by_block(lanes, lanes.address(operand, "shared")):
        if (block, address) not in lanes.machine.mbarriers:
            raise PtxError(f"no mbarrier was initialised at {address:#x}")
        yield lanes.machine.mbarriers[block, address], users


@models(f"mbarrier.init.{_SHARED}.b64")
def _initialise(lanes: Lanes, target: str, count: str) -> None:
    for block, address, users in _by_block(lanes, lanes.address(target, "shared")):
        lanes.machine.mbarriers[block, address] = Mbarrier(int(users.read(count, "u32")[0]))


@models(f"mbarrier.arrive.{_SHARED}.b64")
def _arrive(lanes: Lanes, _token: str, target: str) -> None:
    for mbarrier, users in mbarriers(lanes, target):
        mbarrier.arrive(len(users.threads))


@models(f"mbarrier.arrive.expect_tx.{_SHARED}.b64")
def _arrive_expecting(lanes: Lanes, _token: str, target: str, size: str) -> None:
    for mbarrier, users in mbarriers(lanes, target):
        mbarrier.arrive(len(users.threads), int(users.read(size, "u32").sum()))


@models(f"mbarrier.try_wait.parity.{_SHARED}.b64", reschedules=True)
def _try_wait(lanes: Lanes, result: str, target: str, parity: str, _time_limit: str = "") -> None:
    """Yields even on success, so that a producer and its consumers take turns."""
    for mbarrier, users in mbarriers(lanes, target):
        users.write(result, users.read(parity, "u32") != mbarrier.phase % 2)
    lanes.enter(State.YIELDED)


@models("mapa.shared::cluster.u32")
def _map_address(lanes: Lanes, result: str, address: str, rank: str) -> None:
    if lanes.read(rank, "u32").any():
        raise PtxError("a cluster of more than one block is not modelled")
    lanes.write(result, lanes.read(address, "u32"))
