"""Stands in for the NVLink collectives of vLLM 0.28, whose buffers are sized for decodes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from unittest import mock

from torch import Tensor


@dataclass(frozen=True)
class _Workspace:
    group: Any
    capacity: int
    used: list[str]

    def _use(self, name: str, rows: Tensor) -> None:
        if len(rows) > self.capacity:
            raise RuntimeError(f"{len(rows)} tokens overran a direct {name} for {self.capacity}")
        self.used.append(name)

    def gather(self, q: Tensor) -> Any:
        self._use("gather", q)
        return self.group.all_gather(q, dim=1)

    def lse_reduce(self, out: Tensor, lse: Tensor, **options: object) -> Any:
        from vllm.v1.attention.ops.common import cp_lse_ag_out_rs

        self._use("merge", out)
        return cp_lse_ag_out_rs(out, lse, self.group, **options)


@contextlib.contextmanager
def collectives() -> Iterator[list[str]]:
    """Layers built in this context get them. Yields the names of those that were called."""
    used: list[str] = []

    def workspace(group: Any, _device: object, capacity: int, *_sizes: object) -> _Workspace:
        return _Workspace(group, capacity, used)

    with mock.patch.multiple(
        "vllm.v1.attention.ops.dcp_utils",
        get_direct_dcp_a2a_workspace=workspace,
        get_direct_dcp_q_gather_workspace=workspace,
    ):
        yield used
