"""Argument checks. They look only at metadata, so they never wait for a device."""

from __future__ import annotations

from typing import Literal

import torch
from torch import Tensor

Backend = Literal["auto", "torch", "triton"]

HALVES = (torch.float16, torch.bfloat16)
FLOATS = (*HALVES, torch.float32)
INDICES = (torch.int32, torch.int64)


def expect_tensor(
    name: str,
    tensor: object,
    dtypes: tuple[torch.dtype, ...],
    device: torch.device | None,
    /,
    **shape: int | None,
) -> Tensor:
    """Return ``tensor`` if it fits. ``shape`` names each axis in order; ``None`` is any size."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name}: expected a tensor, got {type(tensor).__name__}")
    if not _has_shape(tensor, list(shape.values())):
        axes = [axis if size is None else f"{axis}={size}" for axis, size in shape.items()]
        raise ValueError(f"{name}: expected shape [{', '.join(axes)}], got {list(tensor.shape)}")
    if tensor.dtype not in dtypes:
        wanted = " or ".join(map(str, dtypes))
        raise ValueError(f"{name}: expected dtype {wanted}, got {tensor.dtype}")
    if device is not None and tensor.device != device:
        raise ValueError(f"{name}: expected device {device}, got {tensor.device}")
    return tensor


def _has_shape(tensor: Tensor, sizes: list[int | None]) -> bool:
    if tensor.dim() != len(sizes):
        return False
    for size, actual in zip(sizes, tensor.shape):
        if size is not None and size != actual:
            return False
    return True


def expect_at_least(minimum: int, /, **values: int | None) -> None:
    """Raise unless each value that is given is an integer of at least ``minimum``."""
    for name, value in values.items():
        if value is None:
            continue
        if not isinstance(value, (int, torch.SymInt)):
            raise TypeError(f"{name}: expected an integer, got {type(value).__name__}")
        if value < minimum:
            raise ValueError(f"{name}: expected at least {minimum}, got {value}")


def pick_backend(backend: str, device: torch.device) -> str:
    """Resolve ``"auto"``: Triton on a GPU, torch anywhere else."""
    if backend == "auto":
        return "triton" if device.type == "cuda" else "torch"
    if backend not in ("torch", "triton"):
        raise ValueError(f"backend: expected 'auto', 'torch' or 'triton', got {backend!r}")
    return backend
