"""Reads chosen slots of a cache, whatever its strides, and nothing else of it."""

from __future__ import annotations

import math

import torch
from torch import Tensor


class CacheReader:
    """Gathers up to ``capacity`` slots of ``[pages, page, kv_heads, dim]`` into a reused buffer."""

    def __init__(self, cache: Tensor, capacity: int) -> None:
        pages, page_size, kv_heads, dim = cache.shape
        sizes, strides = (pages, page_size, kv_heads), cache.stride()[:3]
        # Every row starts a multiple of `unit` into the cache. A view with one (overlapping) row
        # at each multiple makes any layout a matrix, whose rows index_select copies with memcpy.
        unit = math.gcd(*(stride for stride, size in zip(strides, sizes) if size > 1)) or 1
        steps = [stride // unit for stride in strides]
        last = sum((size - 1) * step for size, step in zip(sizes, steps))
        self._rows = cache.as_strided((last + 1 if all(sizes) else 0, dim), (unit, cache.stride(3)))
        self._page_size = page_size
        self._page_step, self._slot_step, head_step = steps
        self._head_rows = torch.arange(kv_heads, device=cache.device)[:, None, None] * head_step
        self._buffer = cache.new_empty((kv_heads * capacity, dim))

    def locate_slots(self, slots: Tensor) -> Tensor:
        """The rows that hold these int64 slots, on the first KV head."""
        if self._page_step == self._page_size * self._slot_step:
            return slots * self._slot_step
        pages, offsets = slots // self._page_size, slots % self._page_size
        return pages * self._page_step + offsets * self._slot_step

    def locate_run(self, table_row: Tensor, positions: range) -> Tensor:
        """``[kv_heads, positions]``: the rows that hold consecutive positions of a request."""
        column, offset = divmod(positions.start, self._page_size)
        pages = table_row[column : positions[-1] // self._page_size + 1, None]
        if len(pages) == 1:  # A page may be far longer than the run.
            offsets, offset = torch.arange(offset, offset + len(positions), device=pages.device), 0
        else:
            offsets = torch.arange(self._page_size, device=pages.device)
        rows = self._head_rows.add(pages, alpha=self._page_step).add(offsets, alpha=self._slot_step)
        return rows.flatten(1)[:, offset : offset + len(positions)]

    def read(self, rows: Tensor) -> Tensor:
        """The rows at these indices, along one more axis. The next read overwrites them."""
        gathered = self._buffer[: rows.numel()]
        torch.index_select(self._rows, 0, rows.reshape(-1), out=gathered)
        return gathered.view(*rows.shape, gathered.shape[1])
