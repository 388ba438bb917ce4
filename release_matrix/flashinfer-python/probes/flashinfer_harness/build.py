"""What the CPU and GPU tiers have in common: an imported build that attends to a batch."""

from __future__ import annotations

import abc
import contextlib
import importlib
import math
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from packaging.specifiers import SpecifierSet

from .batches import Batch


@dataclass(frozen=True)
class Target:
    backend: str
    shared_kib: int  # for each multiprocessor


# The FA2 launcher of batch MLA picks its KV tile by the size of shared memory.
TARGETS = {
    "fa2-tile16": Target("fa2", shared_kib=100),  # sm_86, sm_89
    "fa2-tile32": Target("fa2", shared_kib=164),  # sm_80
    "fa2-tile64": Target("fa2", shared_kib=228),  # sm_90
    "fa3": Target("fa3", shared_kib=228),
}


@dataclass(frozen=True)
class Result:
    out: torch.Tensor
    was_split: bool  # the kernel left partial results in its workspace


class Build(abc.ABC):
    device: str
    multiprocessors: int
    workspace_bytes: int
    package: Any

    def attend(self, kernel: str, batch: Batch) -> Result:
        """Plan and run a batch, as a server would. If its stale value is NaN, so is all scratch."""
        target, fill = TARGETS[kernel], 0xFF if math.isnan(batch.stale) else 0
        workspace = batch.q.new_full((self.workspace_bytes,), fill, dtype=torch.uint8)
        with self.running_on(target, fill):
            out = batch.plan(self.package, target.backend, workspace)()
        return Result(out, was_split=bool((workspace != fill).any()))

    @abc.abstractmethod
    def running_on(self, target: Target, fill: int) -> contextlib.AbstractContextManager[object]:
        """`fill` is the byte to leave in shared memory, if this tier can."""


def release_is(specifier: str) -> bool:
    return os.environ["BACKPATCH_RELEASE"] in SpecifierSet(specifier)


def forget_flashinfer() -> dict[str, Any]:
    names = [name for name in sys.modules if name.partition(".")[0] == "flashinfer"]
    return {name: sys.modules.pop(name) for name in names}


def import_afresh(root: Path) -> Any:
    """Import the package under `root` even if another copy is loaded, which keeps the name."""
    earlier = forget_flashinfer()
    importlib.invalidate_caches()
    try:
        with mock.patch.object(sys, "path", [str(root), *sys.path]):
            return importlib.import_module("flashinfer")
    finally:
        sys.modules.update(earlier)
