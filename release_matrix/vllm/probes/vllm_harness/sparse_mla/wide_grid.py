"""Runs the source of vLLM's merge kernel on a whole grid at once.

The kernel has a program for each token and head, and Triton's interpreter takes milliseconds for
each: seconds for one small batch. It has no branch on data, so here every value simply gains a
leading axis of programs. A probe checks the result against the interpreter's.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType, SimpleNamespace
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True)
class _Pointers:
    memory: Tensor
    offsets: Tensor

    def __add__(self, offsets: Tensor) -> _Pointers:
        return _Pointers(self.memory, self.offsets + offsets)

    def load(self) -> Tensor:
        return self.memory[self.offsets]

    def store(self, values: Tensor) -> None:
        self.memory[self.offsets] = values.to(self.memory.dtype)


def _argument(value: object) -> object:
    if not isinstance(value, Tensor):
        return value
    size = value.untyped_storage().nbytes() // value.element_size()
    return _Pointers(value.as_strided((size,), (1,), 0), torch.tensor(value.storage_offset()))


def _language(grid: tuple[int, ...]) -> SimpleNamespace:
    """The part of `triton.language` that the kernel uses, on values of `[programs, lanes]`."""
    programs = torch.cartesian_prod(*map(torch.arange, grid)).view(-1, len(grid))
    return SimpleNamespace(
        program_id=lambda axis: programs[:, axis, None],
        arange=lambda start, end: torch.arange(start, end)[None],
        load=_Pointers.load,
        store=_Pointers.store,
        max=lambda values, axis: values.amax(axis + 1, keepdim=True),
        sum=lambda values, axis: values.sum(axis + 1, keepdim=True),
        **{name: getattr(torch, name) for name in ("where", "exp", "log", "float32", "int64")},
    )


class WideKernel:
    """Launched like the Triton kernel that it wraps."""

    def __init__(self, interpreted: Any) -> None:
        self.interpreted = interpreted
        self.arg_names = interpreted.arg_names
        # vLLM counts these from 0.30, and only a compiled kernel lists them.
        hints = interpreted.fn.__annotations__
        self.constexprs = interpreted.constexprs = [
            index
            for index, name in enumerate(self.arg_names)
            if "constexpr" in str(hints.get(name))
        ]

    def __getitem__(self, grid: tuple[int, ...]) -> Callable[..., None]:
        source = self.interpreted.fn
        body = FunctionType(source.__code__, {**source.__globals__, "tl": _language(grid)})
        return lambda *args, **named: body(
            *map(_argument, args),
            **{name: _argument(value) for name, value in named.items() if name in self.arg_names},
        )
