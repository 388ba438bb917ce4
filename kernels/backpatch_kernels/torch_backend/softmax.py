"""Attention for one block of queries, folded over its keys a chunk at a time."""

from __future__ import annotations

import math

import torch
from torch import Tensor


class OnlineSoftmax:
    """The running state of ``q [kv_heads, rows, dim]``."""

    def __init__(self, q: Tensor, value_dim: int, scale: float) -> None:
        self._q = q.float()
        self._scale = scale
        self._sum = self._q.new_zeros((*q.shape[:2], value_dim))
        self._total = self._q.new_zeros((*q.shape[:2], 1))
        self.peak = torch.full_like(self._total, -math.inf)

    def add(self, keys: Tensor, values: Tensor | None, hidden: Tensor | None = None) -> None:
        keys = keys.float()
        values = keys[..., : self._sum.shape[2]] if values is None else values.float()
        logits = torch.bmm(self._q, keys.mT).mul_(self._scale)
        if hidden is not None:
            logits.masked_fill_(hidden, -math.inf)
        peak = torch.maximum(self.peak, logits.amax(2, keepdim=True))
        shift = peak.nan_to_num(neginf=0)
        decay = self.peak.sub_(shift).exp_()
        weights = logits.sub_(shift).exp_()
        self._total.mul_(decay).add_(weights.sum(2, keepdim=True))
        self._sum.mul_(decay).add_(torch.bmm(weights, values))
        self.peak = peak

    def finish(self) -> tuple[Tensor, Tensor]:
        out = self._sum.div_(self._total).masked_fill_(self._total == 0, 0)
        return out, (self._total.log() + self.peak)[..., 0]
