"""What the kernels should compute, in float64 and as plainly as possible."""

import math

import torch


def attend(q, keys, values, scale, softcap=None, sinks=None):
    """One token: ``q [heads, dim]`` over ``keys [n, kv_heads, dim]``."""
    kv_heads = keys.shape[1]
    grouped = q.double().unflatten(-2, (kv_heads, -1))
    logits = torch.einsum("kgd,nkd->kgn", grouped, keys.double()).flatten(0, 1) * scale
    if softcap:
        logits = softcap * torch.tanh(logits / softcap)
    if sinks is not None:
        logits = torch.cat([logits, sinks.double()[:, None]], 1)
    weights = logits.softmax(1)[:, : len(keys)].unflatten(0, (kv_heads, -1))
    return torch.einsum("kgn,nkd->kgd", weights, values.double()).flatten(0, 1), logits.logsumexp(1)


def paged(
    q, k_cache, v_cache, block_table, seq_lens, *, scale, query_starts, causal, window=None, **more
):
    left, right = window if isinstance(window, tuple) else (window - 1 if window else -1, -1)
    out = q.new_zeros((*q.shape[:2], v_cache.shape[3]), dtype=torch.float64)
    lse = out.new_full(q.shape[:2], -math.inf)
    if more.get("sinks") is not None:
        lse[:] = more["sinks"]
    starts = range(len(q) + 1) if query_starts is None else query_starts.tolist()
    page_size = k_cache.shape[1]
    for request, length in enumerate(seq_lens.tolist()):
        for token in range(starts[request], starts[request + 1]):
            own = length - starts[request + 1] + token
            end = own + 1 if causal else length if right < 0 else min(own + right + 1, length)
            seen = torch.arange(0 if left < 0 else max(0, own - left), max(0, end))
            where = block_table[request, seen // page_size].long(), seen % page_size
            out[token], lse[token] = attend(q[token], k_cache[where], v_cache[where], scale, **more)
    return out, lse


def sparse(q, cache, slots, scale):
    pages, page_size, _ = cache.shape
    states = []
    for query, listed in zip(q, slots.long()):
        kept = listed[(listed >= 0) & (listed < pages * page_size)]
        rows = cache[kept // page_size, kept % page_size, None]
        states.append(attend(query, rows, rows[..., :512], scale))
    return tuple(map(torch.stack, zip(*states)))


def merge(outs, lses):
    empty = lses.isinf()
    lses = lses.double().masked_fill(empty, -math.inf)
    weights = lses.softmax(0).masked_fill(empty, 0)
    parts = outs.double().masked_fill(empty[..., None], 0)
    return (weights[..., None] * parts).sum(0), lses.logsumexp(0)


def assert_matches(state, expected, dtype):
    """For values of about 1: the output within rounding, the LSE closer, and empty rows exact."""
    (out, lse), (exact_out, exact_lse) = state, expected
    assert (out.dtype, lse.dtype) == (dtype, torch.float32)
    assert out.is_contiguous()
    assert lse.is_contiguous()
    tolerance = max(torch.finfo(dtype).eps, 1e-5)
    torch.testing.assert_close(out.double(), exact_out, atol=tolerance, rtol=tolerance)
    torch.testing.assert_close(lse.double(), exact_lse, atol=1e-4, rtol=3e-5)
    assert (out[exact_lse.isinf()] == 0).all()


def assert_same_bits(state, other):
    for left, right in zip(state, other):
        assert torch.equal(*(side.contiguous().view(torch.uint8) for side in (left, right)))
