"""The device that a launch goes to, and the tile shapes that fit it."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import torch
import triton

from .numerics import INTERPRETED

TRITON_VERSION = tuple(int(part) for part in triton.__version__.split(".")[:2])

# The smallest side of a tensor-core tile.
MIN_TILE = 16


@dataclass(frozen=True)
class Tiles:
    rows: int
    keys: int
    warps: int
    stages: int


def launching_on(device: torch.device) -> AbstractContextManager[object]:
    """Make ``device`` current, as Triton launches on the current one."""
    if device.type == "cpu" and not INTERPRETED:
        raise ValueError(
            "backend: expected GPU tensors for 'triton', got CPU ones; use 'torch', or set "
            "TRITON_INTERPRET=1 before Triton is imported"
        )
    elsewhere = device.type == "cuda" and device.index != torch.cuda.current_device()
    return torch.cuda.device(device) if elsewhere else nullcontext()


def cuda_capability() -> int | None:
    """Such as 90 for sm_90, or None on AMD. The interpreter takes the paths of sm_80."""
    if INTERPRETED:
        return 80
    target = triton.runtime.driver.active.get_current_target()
    return int(target.arch) if target.backend == "cuda" else None


def padded(size: int) -> int:
    """The smallest tile side that holds ``size``."""
    return max(MIN_TILE, 1 << (size - 1).bit_length())


def has_native_fp8() -> bool:
    return (cuda_capability() or 0) >= 89


def attention_tiles(rows: int, width: int, *, packed: bool = False) -> Tiles:
    """Tiles for requests of about ``rows`` query rows on each KV head, ``width`` values wide.

    Chosen from the compiler's reports, not from timings: they spill next to nothing, and fit the
    99 KB of shared memory of the smallest NVIDIA GPUs since sm_80, or AMD's 64 KB.
    """
    rows = MIN_TILE if packed else min(padded(rows), 64 if width <= 128 else 32)
    capability = cuda_capability()
    if capability is None:
        return Tiles(rows, keys=32 if rows == MIN_TILE and width <= 128 else 16, warps=4, stages=1)
    if packed:
        return Tiles(rows, keys=32, warps=8, stages=2)
    if width > 256:
        return Tiles(rows, keys=32, warps=rows // 4, stages=2)
    roomy = width <= 128 and (rows < 64 or capability >= 90)
    return Tiles(rows, keys=64 if roomy else 32, warps=4, stages=2)
