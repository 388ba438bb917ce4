"""vLLM's DCP group, with a thread for each rank in place of a GPU.

The ranks take turns between collectives, because Triton's interpreter is not thread-safe.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import TypeVar

import torch
from torch import Tensor

T = TypeVar("T")


class Group:
    device_group = None

    def __init__(self, world_size: int) -> None:
        self.world_size = world_size
        self._thread = threading.local()
        self._turn = threading.Lock()
        self._barrier = threading.Barrier(world_size, timeout=120)
        self._posted: dict[int, Tensor] = {}

    @property
    def rank_in_group(self) -> int:
        return getattr(self._thread, "rank", 0)

    def all_gather(self, tensor: Tensor, dim: int) -> Tensor:
        return torch.cat(self._exchange(tensor), dim)

    def reduce_scatter(self, tensor: Tensor, dim: int) -> Tensor:
        total = torch.stack(self._exchange(tensor)).sum(0)
        return total.chunk(self.world_size, dim)[self.rank_in_group].contiguous()

    def reduce_scatter_tensor(self, out: Tensor, tensor: Tensor, **_: object) -> None:
        """As in `torch.distributed`."""
        out.copy_(self.reduce_scatter(tensor, 0))

    def all_to_all_single(self, out: Tensor, tensor: Tensor, **_: object) -> SimpleNamespace:
        """As in `torch.distributed`."""
        sent = [each.chunk(self.world_size) for each in self._exchange(tensor)]
        torch.cat([parts[self.rank_in_group] for parts in sent], out=out)
        return SimpleNamespace(wait=lambda: None)

    def run(self, work: Callable[[int], T]) -> list[T]:
        """Run every rank. If some fail, raise the first failure that is a rank's own."""
        with ThreadPoolExecutor(self.world_size) as pool:
            futures = [pool.submit(self._as_rank, work, rank) for rank in range(self.world_size)]
        for error in (future.exception() for future in futures):
            if error is not None and not isinstance(error, threading.BrokenBarrierError):
                raise error
        return [future.result() for future in futures]

    def _as_rank(self, work: Callable[[int], T], rank: int) -> T:
        self._thread.rank = rank
        try:
            with self._turn:
                return work(rank)
        except BaseException:
            self._barrier.abort()
            raise

    def _exchange(self, tensor: Tensor) -> list[Tensor]:
        self._posted[self.rank_in_group] = tensor.clone()
        self._turn.release()
        try:
            self._barrier.wait()
            tensors = [self._posted[rank] for rank in range(self.world_size)]
            self._barrier.wait()
        finally:
            self._turn.acquire()
        return tensors
