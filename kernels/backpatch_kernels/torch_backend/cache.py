"""Gathers from a cache of any strides into one reused buffer, which stays in the CPU's caches."""

from __future__ import annotations

import math

import torch
from torch import Tensor


class PageReader:
    """Reads up to ``capacity`` pages at a time from ``[pages, page, kv_heads, dim]``."""

    def __init__(self, cache: Tensor, capacity: int) -> None:
        self._cache = cache.squeeze(2)
        self._buffer = cache.new_empty((capacity if capacity > 1 else 0, *self._cache.shape[1:]))

    def read(self, pages: Tensor, slots: slice) -> Tensor:
        """These slots of the joined pages: ``[kv_heads, slots, dim]``, or 2-D for one head.

        The other slots of those pages are cut off, not masked, so they reach no arithmetic.
        """
        if len(pages) == 1:
            rows = self._cache[int(pages)]
        else:
            buffer = self._buffer[: len(pages)]
            rows = torch.index_select(self._cache, 0, pages, out=buffer).flatten(0, 1)
        return rows[slots] if rows.dim() == 2 else rows[slots].transpose(0, 1)


class SlotReader:
    """Reads up to ``capacity`` slots at a time from ``[pages, page, dim]``."""

    def __init__(self, cache: Tensor, capacity: int) -> None:
        pages, self._page_size, dim = cache.shape
        page_stride, slot_stride, column_stride = cache.stride()
        # Every slot starts a multiple of `unit` into the cache. A view with one (overlapping) row
        # at each multiple makes any layout a matrix, whose rows index_select copies with memcpy.
        unit = math.gcd(page_stride, slot_stride) or 1
        self._page_step, self._slot_step = page_stride // unit, slot_stride // unit
        last = (pages - 1) * self._page_step + (self._page_size - 1) * self._slot_step
        count = last + 1 if cache.numel() else 0
        self._rows = cache.as_strided((count, dim), (unit, column_stride))
        self._buffer = cache.new_empty((capacity, dim))

    def locate(self, slots: Tensor) -> Tensor:
        """What ``read`` takes for these int64 slots."""
        if self._page_step == self._page_size * self._slot_step:
            return slots * self._slot_step
        pages, offsets = slots // self._page_size, slots % self._page_size
        return pages * self._page_step + offsets * self._slot_step

    def read(self, located: Tensor) -> Tensor:
        return torch.index_select(self._rows, 0, located, out=self._buffer[: len(located)])
