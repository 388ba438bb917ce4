"""The device that a launch goes to, and the tile shapes that fit it."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import torch
import triton

from .numerics import INTERPRETED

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
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()


def cuda_capability() -> int | None:
    """Such as 90 for sm_90, or None on AMD. The interpreter takes the paths of sm_80."""
    if INTERPRETED:
        return 80
    target = triton.runtime.driver.active.get_current_target()
    return int(target.arch) if target.backend == "cuda" else None


def padded(size: int) -> int:
    """The smallest tile side that holds ``size``."""
    return max(MIN_TILE, 1 << (size - 1).bit_length())


def attention_tiles(rows: int, width: int) -> Tiles:
    """Tiles for requests of about ``rows`` query rows on each KV head, ``width`` values wide."""
    stages = 1 if cuda_capability() is None else 2
    if width > 256:
        tile = min(padded(rows), 32)
        return Tiles(tile, 32, 4 if tile == 16 else 8, stages)
    if width > 128:
        return Tiles(min(padded(rows), 32), 32, 4, stages)
    return Tiles(min(padded(rows), 64), 64, 4, stages)
