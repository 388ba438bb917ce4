"""Instructions that move data: to and from memory, and between the lanes of a warp."""

from __future__ import annotations

import numpy as np

from .machine import TYPES, WARP, Lanes, State, elements
from .opcodes import models
from .program import PtxError

_ACCESS = "(?:.v[24])?.(?P<type_>[bsu](?:8|16|32|64)|f32|f64)"


@models(f"ld(?:.(?P<space>param|global|shared|local))?(?:.nc)?{_ACCESS}")
def _load(lanes: Lanes, result: str, source: str, *, space: str | None, type_: str) -> None:
    space, dtype = space or "generic", TYPES[type_]
    data = lanes.load(space, lanes.address(source, space), dtype.itemsize * len(elements(result)))
    lanes.write_vector(result, data.view(dtype))


@models(f"ld.(?:acquire.gpu|volatile)(?:.(?P<space>global))?{_ACCESS}", reschedules=True)
def _poll(lanes: Lanes, result: str, source: str, *, space: str | None, type_: str) -> None:
    """A load that a thread spins on, so the thread that it waits for must get a turn."""
    _load(lanes, result, source, space=space, type_=type_)
    lanes.enter(State.YIELDED)


@models(f"st(?:.(?P<space>global|shared|local))?{_ACCESS}")
def _store(lanes: Lanes, target: str, source: str, *, space: str | None, type_: str) -> None:
    space = space or "generic"
    lanes.store(space, lanes.address(target, space), lanes.read_vector(source, type_))


@models("atom(?:.global)?.add(?:.release.gpu)?.u32")
def _add_atomically(lanes: Lanes, result: str, target: str, amount: str) -> None:
    for thread in lanes.threads:
        lane = Lanes(lanes.machine, np.array([thread]))
        address = lane.address(target, "global")
        before = lane.load("global", address, 4).view(np.uint32)
        lane.store("global", address, before + lane.read(amount, "u32"))
        lane.write(result, before[:, 0])


@models("cp.async.c[ag].shared.global(?:.L2::128B)?")
def _copy(lanes: Lanes, target: str, source: str, size: str, source_size: str = "") -> None:
    """A source size of 0 reads nothing and fills the target with zeros."""
    wanted = lanes.read(source_size or size, "u32")
    reads = wanted == int(size)
    if wanted[~reads].any():
        raise PtxError("a partial copy is not modelled")
    data = np.zeros((len(reads), int(size)), np.uint8)
    if readers := lanes.where(reads):
        data[reads] = readers.load("global", readers.address(source, "global"), int(size))
    lanes.store("shared", lanes.address(target, "shared"), data)


@models("shfl.sync.(?P<mode>bfly|idx).b32", width=WARP)
def _shuffle(
    lanes: Lanes, results: str, source: str, lane: str, clamp: str, _members: str, *, mode: str
) -> None:
    if (lanes.read(clamp, "u32") != WARP - 1).any():
        raise PtxError("a shuffle within part of a warp is not modelled")
    own, other = np.arange(len(lanes.threads)), lanes.read(lane, "s32") % WARP
    chosen = own ^ other if mode == "bfly" else own // WARP * WARP + other
    result, _, in_range = results.partition("|")
    lanes.write(result, lanes.read(source, "b32")[chosen])
    lanes.write(in_range or "_", np.ones(1, bool))


@models("elect.sync", width=WARP)
def _elect(lanes: Lanes, results: str, _members: str) -> None:
    leader, elected = results.split("|")
    lanes.write(leader, np.zeros(1, np.uint32))
    lanes.write(elected, lanes.threads % WARP == 0)
