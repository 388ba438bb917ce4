"""Lets a call that is like an earlier one go straight to its launch.

Every layer of a model makes the same call on other tensors. To check it, dispatch it and choose
its kernel again would take the host longer than a short decode takes the GPU.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import NamedTuple, Optional

import torch
from torch import Tensor

from .plan import SplitPlan


class Operands(NamedTuple):
    """An attention call's tensors. A sparse one has no ``seq_lens``, and MLA has no ``v_cache``."""

    q: Tensor
    k_cache: Tensor
    v_cache: Tensor | None
    table: Tensor
    out: Tensor | None
    seq_lens: Tensor | None = None
    query_starts: Tensor | None = None
    sinks: Tensor | None = None
    k_scale: Tensor | None = None
    v_scale: Tensor | None = None


State = tuple[Tensor, Tensor]
Launch = Callable[[Operands], tuple[Tensor, Tensor, Optional[Tensor]]]

_PLAIN_OPTIONS = frozenset({type(None), bool, int, float, str, tuple, SplitPlan})
_PLAIN_TENSORS = (Tensor, torch.nn.Parameter)
_MOST_LAUNCHES = 4096

launches: dict[Hashable, Launch] = {}


def repeat(operands: Operands, *options: object) -> tuple[Hashable | None, State | None]:
    """All that the call's launch depends on, and its result if such a call has been remembered.

    The key is None for a call that torch's dispatcher has to see.
    """
    if torch.compiler.is_compiling() or torch._C._len_torch_dispatch_stack():
        return None, None
    if not _PLAIN_OPTIONS.issuperset(map(type, options)) or torch._C._is_tracing():
        return None, None
    facts: list[object] = [options]
    # Under torch.set_default_device, each look at a tensor would go through Python.
    with torch._C.DisableTorchFunction():
        for tensor in operands:
            if tensor is None:
                facts.append(None)
            elif type(tensor) in _PLAIN_TENSORS and tensor.is_cuda:
                place = tensor.get_device(), tensor.data_ptr() % 16
                facts += tensor.shape, tensor.stride(), tensor.dtype, place
            else:
                return None, None
        key = tuple(facts)
        launch = launches.get(key)
        return key, None if launch is None else launch(operands)[:2]


def remember(key: Hashable, launch: Launch) -> None:
    if len(launches) >= _MOST_LAUNCHES:
        launches.clear()
    launches[key] = launch
