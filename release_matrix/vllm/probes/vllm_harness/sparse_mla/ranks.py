"""Forked processes that form one of vLLM's own process groups, over gloo on the loopback."""

from __future__ import annotations

import contextlib
import multiprocessing
import tempfile
import traceback
from collections.abc import Callable
from datetime import timedelta
from multiprocessing.connection import Connection, wait
from pathlib import Path
from pickle import dumps, loads
from typing import Any, TypeVar

import torch.distributed as dist

from . import release

Result = TypeVar("Result")

_PATIENCE = timedelta(minutes=5)


class Refused(AssertionError):
    """vLLM would not start. Every rank finds that out alone, so none is left waiting."""


class Ranks:
    """`size` ranks of the build in `root`. They inherit it if this process has loaded it."""

    def __init__(self, root: str, size: int) -> None:
        self._root = root
        self._size = size
        self._pipes: list[Connection] = []
        self._cleanup = contextlib.ExitStack()

    def fork(self) -> None:
        context = multiprocessing.get_context("fork")
        meeting = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()), "ranks")
        for rank in range(self._size):
            ours, theirs = context.Pipe()
            self._pipes.append(self._cleanup.enter_context(ours))
            process = context.Process(target=self._serve, args=(theirs, rank, meeting), daemon=True)
            process.start()
            theirs.close()
            self._cleanup.callback(process.join)
            self._cleanup.callback(process.kill)

    def close(self) -> None:
        self._cleanup.close()
        self._pipes.clear()

    def run(self, task: Callable[..., Result], *args: object) -> list[Result]:
        """Each rank's `task(*args)`. A rank's exception is raised here."""
        if not self._pipes:
            self.fork()
        try:
            results = self._exchange(dumps((task, args)))
        except BaseException:
            self.close()  # the other ranks may be stuck in a collective
            raise
        for result in results:
            if isinstance(result, Refused):
                raise result
        return results

    def _exchange(self, request: bytes) -> list[Any]:
        for pipe in self._pipes:
            pipe.send_bytes(request)
        results: dict[Connection, Any] = {}
        while waiting := [pipe for pipe in self._pipes if pipe not in results]:
            ready = wait(waiting, _PATIENCE.total_seconds())
            if not ready:
                raise TimeoutError(f"{len(waiting)} ranks gave no answer in {_PATIENCE}.")
            for pipe in filter(ready.__contains__, waiting):
                results[pipe], trace = loads(pipe.recv_bytes())
                if trace:
                    raise results[pipe] from RuntimeError(f"In a rank's process:\n{trace}")
        return [results[pipe] for pipe in self._pipes]

    def _serve(self, pipe: Connection, rank: int, meeting: Path) -> None:
        for ours in self._pipes:
            ours.close()  # so that the parent's death ends this loop
        with contextlib.suppress(EOFError):
            while request := pipe.recv_bytes():
                reply: tuple[object, str]
                try:
                    if not dist.is_initialized():
                        release.load(self._root)
                        _join(rank, self._size, meeting)
                    task, args = loads(request)
                    reply = task(*args), ""
                except Refused as refusal:
                    reply = refusal, ""
                except Exception as error:
                    reply = error, traceback.format_exc()
                pipe.send_bytes(dumps(reply))


def _join(rank: int, size: int, meeting: Path) -> None:
    from vllm.distributed import parallel_state

    dist.init_process_group(
        "gloo", init_method=meeting.as_uri(), rank=rank, world_size=size, timeout=_PATIENCE
    )
    parallel_state._TP = parallel_state._DCP = parallel_state.GroupCoordinator(
        [list(range(size))], rank, "gloo", use_device_communicator=True, group_name="dcp"
    )
