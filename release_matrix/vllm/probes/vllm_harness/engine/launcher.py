"""Imports one build once, and forks the ranks of many servers from it, side by side.

Run as a module, with the build first on the path and pickled jobs on standard input.
"""

from __future__ import annotations

import gc
import multiprocessing
import os
import pickle
import random
import socket
import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

import torch

from . import rank
from .servers import Server

# Each rank takes about a core, and 1.5 GB of the card.
_MOST_RANKS = min(os.cpu_count() or 1, 12)
_SLOW_IMPORTS = ("vllm.entrypoints.llm", "vllm.v1.worker.gpu_worker")


@dataclass(frozen=True)
class Job:
    server: Server
    model: Path
    folder: Path


def main() -> None:
    waiting: list[Job] = pickle.load(sys.stdin.buffer)
    for name in _SLOW_IMPORTS:
        import_module(name)
    gc.freeze()
    context = multiprocessing.get_context("fork" if _can_fork() else "spawn")
    running: dict[Job, list[Any]] = {}
    while waiting or running:
        busy = sum(job.server.ranks for job in running)
        if waiting and (not busy or busy + waiting[0].server.ranks <= _MOST_RANKS):
            job = waiting.pop(0)
            running[job] = _start(context, job)
        else:
            wait([p.sentinel for ranks in running.values() for p in ranks if p.is_alive()], 1)
            running = {job: ranks for job, ranks in running.items() if not _reap(job, ranks)}


def _can_fork() -> bool:
    """Not if an import has started CUDA."""
    child = multiprocessing.get_context("fork").Process(target=torch.cuda.init)
    child.start()
    child.join()
    return child.exitcode == 0


def _start(context: Any, job: Job) -> list[Any]:
    port = _claim_port(job.folder.parents[1])
    ranks = [
        context.Process(target=rank.serve, args=(job.server, index, port, job.model, job.folder))
        for index in range(job.server.ranks)
    ]
    for process in ranks:
        process.start()
    return ranks


def _claim_port(shared: Path) -> int:
    """Not one that the system hands out: gloo could be given it before the ranks listen."""
    for port in random.sample(range(10_000, 30_000), 100):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            (shared / f"port-{port}").touch(exist_ok=False)
            return port
    raise OSError("no port on the loopback is free")


def _reap(job: Job, ranks: list[Any]) -> bool:
    """Whether the server has ended. A rank's failure ends the others, which would wait for it."""
    statuses = [process.exitcode for process in ranks]
    if None in statuses and not any(statuses):
        return False
    for process in ranks:
        process.kill()
        process.join()
    (job.folder / "ended").write_text(f"the ranks ended with {statuses}")
    return True


if __name__ == "__main__":
    main()
