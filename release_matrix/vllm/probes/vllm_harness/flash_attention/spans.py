"""Attention over any span of cache slots for each query, through the shared kernels."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

import backpatch_kernels as kernels


class Span(NamedTuple):
    """The positions of one request that one query attends to."""

    request: int
    start: int
    stop: int


# Most graph modes end in the same native call, so results are kept by their inputs' contents.
_results: dict[object, tuple[Tensor, Tensor]] = {}


def attend_in_splits(
    q: Tensor, caches: list[Tensor], slots: list[Tensor], splits: list[list[Span]], scale: float
) -> tuple[Tensor, Tensor]:
    """Compute each split, which has a span for every query, and combine them in float32.

    ``caches`` holds keys and values by slot, or MLA's latents. ``slots`` is by request.
    """
    key = (*map(_fingerprint, [q, *caches, *slots]), *map(tuple, splits), scale)
    if key not in _results:
        value_dim = caches[1].shape[-1] if len(caches) == 2 else 512
        outs = torch.full((len(splits), *q.shape[:2], value_dim), torch.nan)
        lses = torch.full(outs.shape[:-1], -torch.inf)
        for split, spans in enumerate(splits):
            rows = [row for row, span in enumerate(spans) if span.start < span.stop]
            if rows:
                out, lse = _attend(q[rows], caches, slots, [spans[row] for row in rows], scale)
                outs[split, rows], lses[split, rows] = out.float(), lse
        _results[key] = kernels.merge_states(outs, lses)
    return _results[key]


def _fingerprint(tensor: Tensor) -> tuple[torch.Size, int]:
    return tensor.shape, zlib.crc32(tensor.contiguous().view(torch.uint8).numpy().data)


def _attend(
    q: Tensor, caches: list[Tensor], slots: list[Tensor], spans: list[Span], scale: float
) -> tuple[Tensor, Tensor]:
    # With pages of one token, a span's slots are its page table.
    runs = [(span, len(list(queries))) for span, queries in groupby(spans)]
    tables = [slots[span.request][span.start : span.stop] for span, _ in runs]
    table = pad_sequence(tables, batch_first=True).int()
    layout = table, torch.tensor([len(pages) for pages in tables], dtype=torch.int32)
    starts = offsets([count for _, count in runs])
    keys, values = caches[0].unsqueeze(1), caches[-1].unsqueeze(1)
    if len(caches) == 1:
        return kernels.paged_mla(q, keys, *layout, scale=scale, query_starts=starts, causal=False)
    return kernels.paged_attention(
        q, keys, values, *layout, scale=scale, query_starts=starts, causal=False
    )


def offsets(lengths: Sequence[int]) -> Tensor:
    return torch.tensor([0, *lengths]).cumsum(0, dtype=torch.int32)


def slots_of(pages: Tensor, page_size: int, length: int) -> Tensor:
    """The cache slot of each position of a request."""
    return (pages[:, None] * page_size + torch.arange(page_size)).flatten()[:length]
