"""The process groups that one probe keeps: some of the build under test, and one of stock."""

from __future__ import annotations

import gc
import os
from collections.abc import Callable

from . import release, tasks
from .cases import Batch, Server
from .ranks import Ranks, Result


class Cluster:
    def __init__(self) -> None:
        build = os.environ["BACKPATCH_BUILD"]
        self._stock = Ranks(os.environ["BACKPATCH_STOCK"], 1)
        self._stock.fork()  # while this process has no vLLM
        release.load(build)
        gc.freeze()  # or the collector would make every rank copy the heap
        self._groups = {size: Ranks(build, size) for size in (1, 2, 4)}

    def run(self, task: Callable[..., Result], server: Server, *args: object) -> list[Result]:
        """Each rank's `task(server, *args)` on the build under test."""
        return self._groups[server.ranks].run(task, server, *args)

    def native_calls(self, server: Server, batch: Batch) -> tuple[list[str], list[str]]:
        """What the build under test calls and returns without DCP, and what stock does."""
        (built,) = self.run(tasks.record_native_calls, server, batch)
        (stock,) = self._stock.run(tasks.record_native_calls, server, batch)
        return built, stock

    def close(self) -> None:
        for group in (self._stock, *self._groups.values()):
            group.close()
