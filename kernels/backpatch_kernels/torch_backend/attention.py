"""Dense and sparse attention. Each request is computed alone, so every plan is batch-invariant."""

from __future__ import annotations

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from ..mla_rows import LATENT_DIM, expect_aligned, unpack_fp8_rows
from ..ops import empty_state
from .cache import PageReader, SlotReader
from .modes import without_grad_or_autocast
from .softmax import Chunk, attend

# Working memory is set by these two, and not by the context.
CHUNK_KEYS = 4096
BLOCK_ROWS = 256


@without_grad_or_autocast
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
    lookahead: int | None = None,
    softcap: float | None = None,
    sinks: Tensor | None = None,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
    out: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    page_count, page_size, kv_heads, dim = k_cache.shape
    value_dim = LATENT_DIM if v_cache is None else v_cache.shape[3]
    group = q.shape[1] // kv_heads
    capacity = block_table.shape[1] * page_size
    lengths = _read_lengths(seq_lens, capacity)
    starts = _read_starts(query_starts, len(q))
    everything = capacity + len(q)
    before = everything if window is None else window - 1
    after = 0 if causal else everything if lookahead is None else lookahead
    if k_scale is not None:
        scale *= float(k_scale)
    result, lse = _no_attention(q, value_dim)
    sink_rows = None if sinks is None else sinks.float().view(kv_heads, 1, group)
    if sinks is not None:
        lse.copy_(sinks)
    chunk_pages = max(1, min(CHUNK_KEYS // page_size, block_table.shape[1]))
    keys = PageReader(k_cache, chunk_pages)
    values = None if v_cache is None else PageReader(v_cache, chunk_pages)

    def chunks(request: int, own: range, context: range) -> Iterator[Chunk]:
        columns = range(context.start // page_size, context[-1] // page_size + 1)
        for read in _pieces(columns, chunk_pages):
            pages = block_table[request, read.start : read.stop]
            _check_pages(pages.tolist(), request, page_count)
            base = read.start * page_size
            held = range(max(base, context.start), min(read.stop * page_size, context.stop))
            for seen in _pieces(held, CHUNK_KEYS):  # Several only if a page is that long.
                slots = slice(seen.start - base, seen.stop - base)
                yield Chunk(
                    keys.read(pages, slots),
                    None if values is None else values.read(pages, slots),
                    _hidden(own, seen, group, before, after, q.device),
                )

    # As [kv_heads, tokens, group, ...], since the rows of a matmul share their keys.
    q_rows, out_rows, lse_rows = (
        torch.unflatten(tensor, 1, (kv_heads, group)).transpose(0, 1) for tensor in (q, result, lse)
    )
    for request, length in enumerate(lengths):
        start, stop = starts[request : request + 2]
        if length == 0:
            continue
        start = max(start, stop - length - after)  # Earlier tokens have nothing to attend to.
        for tokens in _pieces(range(start, stop), max(1, BLOCK_ROWS // group)):
            own = range(length - stop + tokens.start, length - stop + tokens.stop)
            context = range(max(0, own.start - before), min(length, own.stop + after))
            block = (slice(None), slice(tokens.start, tokens.stop))
            rows = q_rows[block].reshape(kv_heads, -1, dim).squeeze(0)
            state = attend(rows, chunks(request, own, context), scale, value_dim, softcap)
            block_out = state[0].view(out_rows[block].shape)
            block_lse = state[1].view(lse_rows[block].shape)
            if sink_rows is not None:
                block_out *= torch.sigmoid(block_lse - sink_rows)[..., None]
                block_lse = torch.logaddexp(block_lse, sink_rows)
            if v_scale is not None:
                block_out *= v_scale
            out_rows[block], lse_rows[block] = block_out, block_lse
    return result if out is None else out.copy_(result), lse


@without_grad_or_autocast
def sparse(
    q: Tensor,
    kv_cache: Tensor,
    slots: Tensor,
    scale: float,
    plan: list[int] | None,
    with_peaks: bool,
    out: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    page_count, page_size, _ = kv_cache.shape
    packed = kv_cache.dtype == torch.uint8
    if packed:
        expect_aligned("kv_cache", kv_cache)
    result, lse = _no_attention(q, LATENT_DIM)
    peaks = lse.clone()
    cache = SlotReader(kv_cache, min(CHUNK_KEYS, slots.shape[1]))

    def chunks(rows: Tensor) -> Iterator[Chunk]:
        for piece in _pieces(range(len(rows)), CHUNK_KEYS):
            keys = cache.read(rows[piece.start : piece.stop])
            yield Chunk(unpack_fp8_rows(keys, q.dtype) if packed else keys)

    for tokens in _pieces(range(len(q)), BLOCK_ROWS):
        listed = slots[tokens.start : tokens.stop].long()
        valid = (listed >= 0) & (listed < page_count * page_size)
        located = torch.split(cache.locate(listed.masked_select(valid)), valid.sum(1).tolist())
        for token, rows in zip(tokens, located):
            if len(rows):
                state = attend(q[token], chunks(rows), scale, LATENT_DIM)
                result[token], lse[token], peaks[token] = state
    out = result if out is None else out.copy_(result)
    return out, lse, peaks if with_peaks else lse.new_empty(0)


def _pieces(whole: range, size: int) -> Iterator[range]:
    return (whole[first : first + size] for first in range(0, len(whole), size))


def _no_attention(q: Tensor, value_dim: int) -> tuple[Tensor, Tensor]:
    out, lse = empty_state(q, value_dim)
    return out.zero_(), lse.fill_(-math.inf)


def _hidden(
    own: range, seen: range, group: int, before: int, after: int, device: torch.device
) -> Tensor | None:
    """``[rows, keys]``: the positions in ``seen`` that tokens at ``own`` may not see, if any."""
    if seen[-1] <= own[0] + after and seen[0] >= own[-1] - before:
        return None
    rows = torch.arange(own.start, own.stop, device=device).repeat_interleave(group)[:, None]
    keys = torch.arange(seen.start, seen.stop, device=device)
    return (keys > rows + after) | (keys < rows - before)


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


def _check_pages(pages: list[int], request: int, page_count: int) -> None:
    for page in (min(pages), max(pages)):
        if not 0 <= page < page_count:
            raise ValueError(
                f"block_table: expected pages 0 to {page_count - 1} within a request's context, "
                f"got {page} for request {request}"
            )
