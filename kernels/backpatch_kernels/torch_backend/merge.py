"""The merge of partial attention states."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from .modes import without_grad_or_autocast


@without_grad_or_autocast
def merge(outs: Tensor, lses: Tensor) -> tuple[Tensor, Tensor]:
    out = outs.new_zeros(outs.shape[1:], dtype=torch.float32)
    total = lses.new_zeros(lses.shape[1:])
    if len(outs) == 0:
        return out.to(outs.dtype), total.log_()
    empty = lses.isinf()
    lses = lses.masked_fill(empty, -math.inf)
    peak = lses.amax(0).nan_to_num_(neginf=0)
    # One part at a time: the order of the sum, and so each row's bits, depend on no other row.
    for part, weight, ignored in zip(outs, (lses - peak).exp_(), empty):
        out += part.masked_fill(ignored[..., None], 0) * weight[..., None]
        total += weight
    out /= total.clamp_min(1)[..., None]
    return out.to(outs.dtype), total.log_().add_(peak)
