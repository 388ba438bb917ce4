"""The process groups that one probe keeps: some of the build under test, and one of stock."""

from __future__ import annotations

import gc
import os
from collections.abc import Callable

from . import release
from .cases import Server, cached_rows
from .ranks import Ranks, Result


class Cluster:
    def __init__(self) -> None:
        build = os.environ["BACKPATCH_BUILD"]
        for cache in ("bf16", "fp8"):
            cached_rows(cache)  # once, for every rank to inherit
        stock = os.environ["BACKPATCH_STOCK"]
        self._stock = Ranks(stock, 1)
        if stock != build:
            self._stock.fork()  # while this process has no vLLM
        release.load(build)
        gc.freeze()  # or the collector would make every rank copy the heap
        self._groups = {size: Ranks(build, size) for size in (1, 2, 4)}

    def run(self, task: Callable[..., Result], server: Server, *args: object) -> list[Result]:
        """Each rank's `task(server, *args)` on the build under test."""
        return self._groups[server.ranks].run(task, server, *args)

    def beside_stock(self, task: Callable[..., Result], *args: object) -> tuple[Result, Result]:
        """`task(*args)` without DCP on the build under test, and on stock."""
        return self._groups[1].run(task, *args)[0], self._stock.run(task, *args)[0]

    def close(self) -> None:
        for group in (self._stock, *self._groups.values()):
            group.close()
