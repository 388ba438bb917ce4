"""Reads chosen slots of a cache, whatever its strides, and nothing else of it."""

from __future__ import annotations

import math

import torch
from torch import Tensor


class CacheReader:
    """Gathers up to ``capacity`` slots of ``[pages, page, kv_heads, dim]`` into a reused buffer."""

    def __init__(self, cache: Tensor, capacity: int) -> None:
        *sizes, dim = cache.shape
        *strides, dim_stride = cache.stride()
        # Every row starts a multiple of `unit` into the cache. A view with one (overlapping) row
        # at each multiple makes any layout a matrix, whose rows index_select copies with memcpy.
        unit = math.gcd(*(step for step, size in zip(strides, sizes) if size > 1)) or 1
        steps = [step // unit for step in strides]
        last = sum((size - 1) * step for size, step in zip(sizes, steps))
        count = last + 1 if cache.numel() else 0
        self._rows = cache.as_strided((count, dim), (unit, dim_stride))
        self._page_step, self._slot_step, head_step = steps
        self._heads = torch.arange(sizes[2], device=cache.device)[:, None] * head_step
        self._buffer = cache.new_empty((sizes[2] * capacity, dim))

    def read(self, pages: Tensor, offsets: Tensor) -> Tensor:
        """``[kv_heads, slots, dim]`` at int64 coordinates. The next read overwrites it."""
        index = self._heads.add(pages, alpha=self._page_step).add_(offsets, alpha=self._slot_step)
        rows = self._buffer[: index.numel()]
        torch.index_select(self._rows, 0, index.view(-1), out=rows)
        return rows.view(*index.shape, rows.shape[1])
