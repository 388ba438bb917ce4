"""One rank of a reduce-scatter over real NCCL. Run as a module, with its rank and a folder."""

from __future__ import annotations

import os
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from .communicator import RANKS, communicator, start_pynccl, weighted_part
from .engine.stand_ins import nccl_over_loopback
from .triton_ops.release import BUILD, STOCK

_ROUNDS, _CALLS = 100, 4


def main(rank: int, folder: Path) -> None:
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    own_cards = torch.cuda.device_count() >= RANKS
    if not own_cards:
        nccl_over_loopback(rank)
    result: dict[str, object] = {"one_card": not own_cards}
    device = f"cuda:{rank if own_cards else 0}"
    torch.cuda.set_device(device)
    dist.init_process_group("nccl", (folder / "store").as_uri(), rank=rank, world_size=RANKS)
    on_host = dist.new_group(backend="gloo")
    part = weighted_part(rank).to(device)
    absent, installed = (
        start_pynccl(BUILD, on_host, device, library, switched_off=False)
        for library in (str(folder / "absent.so"), "libnccl.so.2")
    )
    torch.use_deterministic_algorithms(True)  # so that unwritten memory holds NaN
    for name, pynccl in {"absent": absent, "installed": installed}.items():
        result[name] = communicator(BUILD, pynccl).reduce_scatter(part, 1).cpu()
    torch.use_deterministic_algorithms(False)
    result["cost"] = None if installed.disabled else _cost(installed, part)
    torch.save(result, folder / f"{rank}.pt")
    dist.destroy_process_group()


def _cost(pynccl: Any, part: Tensor) -> float:
    """The host's time in the build's call over that in stock's. The GPU's work is the same."""
    builds = [communicator(root, pynccl) for root in (STOCK, BUILD)]

    def seconds(build: Any) -> float:
        torch.cuda.synchronize()
        started = time.perf_counter()
        for _ in range(_CALLS):
            build.reduce_scatter(part, 1)
        return time.perf_counter() - started

    orders = [(0, 1), (1, 0)] * (_ROUNDS // 2)
    rounds = [{index: seconds(builds[index]) for index in order} for order in orders]
    return statistics.median(times[1] / times[0] for times in rounds)


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
