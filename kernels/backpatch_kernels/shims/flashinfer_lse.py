"""Fits FlashInfer's base-2 LSE to the natural-log merges of vLLM 0.10 to 0.28."""

from __future__ import annotations

import math

import torch

from .announce import announce_fixes

_LN2 = math.log(2)


def natural(lse: torch.Tensor) -> torch.Tensor:
    """The same shape, contiguous. One kernel copies and scales, so a transposed view is free."""
    announce_fixes()
    return torch.mul(lse, _LN2, out=lse.new_empty(lse.shape))
