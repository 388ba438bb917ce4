"""Dense and sparse attention. Each request is computed alone, so every plan is batch-invariant."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from ..mla_rows import LATENT_DIM, expect_aligned, unpack_fp8_rows
from ..ops import empty_state
from .cache import CacheReader
from .softmax import OnlineSoftmax

# Working memory is set by these two, and not by the context.
CHUNK_KEYS = 2048
BLOCK_ROWS = 256


def paged(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor | None,
    block_table: Tensor,
    seq_lens: Tensor,
    query_starts: Tensor | None,
    scale: float,
    causal: bool,
    window: int | None,
    plan: list[int] | None,
) -> tuple[Tensor, Tensor]:
    page_count, page_size, kv_heads, dim = k_cache.shape
    value_dim = LATENT_DIM if v_cache is None else v_cache.shape[3]
    group = q.shape[1] // kv_heads
    lengths = _read_lengths(seq_lens, block_table.shape[1] * page_size)
    starts = _read_starts(query_starts, len(q))
    out, lse = _no_attention(q, value_dim)
    capacity = min(CHUNK_KEYS, max(lengths, default=0))
    keys = CacheReader(k_cache, capacity)
    values = None if v_cache is None else CacheReader(v_cache, capacity)
    block = max(1, BLOCK_ROWS // max(group, 1))

    for request, length in enumerate(lengths):
        start, stop = starts[request : request + 2]
        for first in range(start, stop, block):
            tokens = slice(first, min(first + block, stop))
            own = range(length - stop + tokens.start, length - stop + tokens.stop)
            begin = 0 if window is None else max(0, own.start - window + 1)
            end = own.stop if causal else length
            if begin >= end:
                continue
            used = block_table[request, begin // page_size : (end - 1) // page_size + 1]
            _check_pages(used, request, page_count)
            grouped = q[tokens].unflatten(1, (kv_heads, group)).transpose(0, 1)
            state = OnlineSoftmax(
                grouped.reshape(kv_heads, len(own) * group, dim), value_dim, scale
            )
            for chunk in range(begin, end, CHUNK_KEYS):
                seen = range(chunk, min(chunk + CHUNK_KEYS, end))
                positions = torch.arange(seen.start, seen.stop, device=q.device)
                pages = block_table[request].index_select(0, positions // page_size).long()
                offsets = positions % page_size
                state.add(
                    keys.read(pages, offsets),
                    values and values.read(pages, offsets),
                    _hidden(own, seen, group, window, q.device) if causal else None,
                )
            for whole, part in zip((out, lse), state.finish()):
                by_token = part.unflatten(1, (len(own), group)).transpose(0, 1)
                whole[tokens].unflatten(1, (kv_heads, group)).copy_(by_token)
    return out, lse


def sparse(
    q: Tensor,
    kv_cache: Tensor,
    slots: Tensor,
    scale: float,
    plan: list[int] | None,
    with_peaks: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    page_count, page_size, _ = kv_cache.shape
    packed = kv_cache.dtype == torch.uint8
    if packed:
        expect_aligned("kv_cache", kv_cache)
    out, lse = _no_attention(q, LATENT_DIM)
    peaks = lse.clone()
    cache = CacheReader(kv_cache.unsqueeze(2), min(CHUNK_KEYS, slots.shape[1]))

    for token in range(len(q)):
        listed = slots[token].long()
        valid = listed[(listed >= 0) & (listed < page_count * page_size)]
        if len(valid) == 0:
            continue
        state = OnlineSoftmax(q[token, None], LATENT_DIM, scale)
        for chunk in valid.split(CHUNK_KEYS):
            rows = cache.read(chunk // page_size, chunk % page_size)
            state.add(unpack_fp8_rows(rows, q.dtype) if packed else rows, None)
        out[token], lse[token] = state.finish()
        peaks[token] = state.peak[0, :, 0]
    return out, lse, peaks if with_peaks else lse.new_empty(0)


def _no_attention(q: Tensor, value_dim: int) -> tuple[Tensor, Tensor]:
    out, lse = empty_state(q, value_dim)
    return out.zero_(), lse.fill_(-math.inf)


def _hidden(
    own: range, seen: range, group: int, window: int | None, device: torch.device
) -> Tensor | None:
    """``[rows, keys]``: the positions in ``seen`` that tokens at ``own`` may not see, if any."""
    if seen[-1] <= own[0] and (window is None or own[-1] - seen[0] < window):
        return None
    rows = torch.arange(own.start, own.stop, device=device).repeat_interleave(group)[:, None]
    keys = torch.arange(seen.start, seen.stop, device=device)
    return keys > rows if window is None else (keys > rows) | (keys <= rows - window)


def _read_lengths(seq_lens: Tensor, capacity: int) -> list[int]:
    lengths: list[int] = seq_lens.tolist()
    for request, length in enumerate(lengths):
        if not 0 <= length <= capacity:
            raise ValueError(
                f"seq_lens: expected 0 to {capacity}, which is what block_table can map, "
                f"got {length} for request {request}"
            )
    return lengths


def _read_starts(query_starts: Tensor | None, tokens: int) -> list[int]:
    if query_starts is None:
        return list(range(tokens + 1))
    starts: list[int] = query_starts.tolist()
    if starts[0] != 0 or starts != sorted(starts) or starts[-1] > tokens:
        raise ValueError(
            f"query_starts: expected offsets that rise from 0 to at most {tokens}, got {starts}"
        )
    return starts


def _check_pages(pages: Tensor, request: int, page_count: int) -> None:
    for page in map(int, pages.aminmax()):
        if not 0 <= page < page_count:
            raise ValueError(
                f"block_table: expected pages 0 to {page_count - 1} within a request's context, "
                f"got {page} for request {request}"
            )
