"""Fits FlashInfer's base-2 LSE to the natural-log merges of vLLM 0.10 to 0.28."""

from __future__ import annotations

import math

import torch

from .announce import announce_fixes

# Prefills run eagerly, so the host's time counts, and torch would wrap a float on every call.
LN2 = torch.tensor(math.log(2), dtype=torch.float32, device="cpu")


def natural(lse: torch.Tensor) -> torch.Tensor:
    """The same shape, contiguous. One kernel copies and scales, so a transposed view is free."""
    announce_fixes()
    return torch.mul(lse, LN2, out=torch.empty_like(lse, memory_format=torch.contiguous_format))
