"""The compiled kernels for each kind of call, ready to launch."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..plan import count_processors
from .arguments import Spec
from .choice import Kernel, choose_kernels
from .parts import join_spec
from .target import TRITON_VERSION


class Repeated:
    """A kernel whose launches all specialise alike, so that Triton need not check them again."""

    def __init__(self, kernel: Kernel, spec: Spec, device: torch.device) -> None:
        self._kernel, self._device = kernel, device.index
        self._constants = (Spec._make(map(tl.constexpr, spec)), kernel.body)
        self._compiled: Any = None

    def launch(
        self, grid: tuple[int, int], tensors: Sequence[Tensor], numbers: Sequence[float]
    ) -> None:
        compiled = self._compiled
        if compiled is None:
            first = self._kernel.entry[grid]
            compiled = first(*tensors, *numbers, *self._constants, **self._kernel.options)
            if TRITON_VERSION <= (3, 7):  # Those whose way of calling a compiled kernel is known.
                self._compiled = compiled
            return
        stream = triton.runtime.driver.active.get_current_stream(self._device)
        no_hooks = (None, None, None)
        header = (*grid, 1, stream, compiled.function, compiled.packed_metadata, *no_hooks)
        compiled.run(*header, *map(Tensor.data_ptr, tensors), *numbers, *self._constants)


class Prepared(NamedTuple):
    spec: Spec
    teams: int
    attention: Repeated
    join: Repeated


@lru_cache(maxsize=1024)
def prepare(
    problem: Spec, query_len: int, uneven: bool, plain: bool, device: torch.device, *_: object
) -> Prepared:
    """As ``choose_kernels``. The unnamed arguments are all else that Triton specialises on."""
    spec, per_processor, attention, join = choose_kernels(problem, query_len, uneven, plain)
    teams = max(1, count_processors(device) * per_processor // spec.TEAM)
    return Prepared(
        spec, teams, Repeated(attention, spec, device), Repeated(join, join_spec(spec), device)
    )
