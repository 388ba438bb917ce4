"""A compiled JIT module: its host code runs natively, and its kernels in the PTX executor."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from . import ptx
from .toolchain import Compiled


@dataclass(frozen=True)
class Gpu:
    """What the planner, the launcher and the kernel get to see of a device."""

    shared_kib: int  # for each multiprocessor
    multiprocessors: int
    shared_fill: int


class _Argument(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("sizes", ctypes.c_int64 * 4),
        ("strides", ctypes.c_int64 * 4),
        ("item_size", ctypes.c_int64),
        ("number", ctypes.c_double),
    )


_Dim3 = ctypes.POINTER(ctypes.c_uint * 3)
_Pointers = ctypes.POINTER(ctypes.c_void_p)
_OnLaunch = ctypes.CFUNCTYPE(None, ctypes.c_char_p, _Dim3, _Dim3, _Pointers, ctypes.c_size_t)


class Extension:
    def __init__(self, compiled: Compiled) -> None:
        self._library = ctypes.CDLL(str(compiled.library))
        self._library.call_function.restype = ctypes.c_char_p
        self._kernel = functools.cache(functools.partial(ptx.parse_kernel, compiled.ptx))

    def call(self, gpu: Gpu, function: str, *arguments: Any) -> torch.Tensor | None:
        """Call a function of the bindings, then run what it launched on its tensors' memory."""
        launches: list[tuple[ptx.Kernel, ptx.Launch]] = []
        failures: list[ptx.PtxError] = []

        def on_launch(name: bytes, grid: Any, block: Any, parameters: Any, shared: int) -> None:
            try:
                kernel = self._kernel(name.decode())
            except ptx.PtxError as failure:  # it cannot travel through the launcher
                failures.append(failure)
                return
            copy = b""  # off the launcher's stack
            for place, address in zip(kernel.parameters, parameters):
                copy = copy.ljust(place.start, b"\0") + ctypes.string_at(address, len(place))
            launch = ptx.Launch(tuple(grid[0]), tuple(block[0]), copy, shared, gpu.shared_fill)
            launches.append((kernel, launch))

        callback = _OnLaunch(on_launch)
        self._describe(gpu, callback)
        result = self._call_native(function, arguments)
        if failures:
            raise failures[0]
        buffers = [_buffer(each) for each in arguments if isinstance(each, torch.Tensor)]
        for kernel, launch in launches:
            ptx.execute(kernel, launch, buffers)
        return result

    def _describe(self, gpu: Gpu, on_launch: Any) -> None:
        library = self._library
        ctypes.c_int.in_dll(library, "multiprocessors").value = gpu.multiprocessors
        ctypes.c_int.in_dll(library, "shared_bytes_per_multiprocessor").value = gpu.shared_kib << 10
        pointer = ctypes.cast(on_launch, ctypes.c_void_p)
        ctypes.c_void_p.in_dll(library, "on_launch").value = pointer.value

    def _call_native(self, function: str, arguments: Sequence[Any]) -> torch.Tensor | None:
        packed = (_Argument * len(arguments))(*map(_pack, arguments))
        result = _Argument()
        count = ctypes.c_size_t(len(packed))
        error = self._library.call_function(function.encode(), packed, count, ctypes.byref(result))
        if error:
            raise RuntimeError(f"{function}: {error.decode()}")
        if not result.data:
            return None
        return torch.tensor((ctypes.c_int64 * result.sizes[0]).from_address(result.data)[:])


def _pack(value: torch.Tensor | float | None) -> _Argument:
    if isinstance(value, torch.Tensor) and value.dim():
        return _Argument(value.data_ptr(), tuple(value.shape), value.stride(), value.element_size())
    return _Argument(number=float(value or 0))


def _buffer(tensor: torch.Tensor) -> ptx.Buffer:
    storage = tensor.untyped_storage()
    data = (ctypes.c_uint8 * storage.nbytes()).from_address(storage.data_ptr())
    return ptx.Buffer(storage.data_ptr(), np.ctypeslib.as_array(data))
