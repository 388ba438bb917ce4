"""Drop-ins for FlashMLA's Python interface, with its argument names and return conventions.

They take 576-wide queries on one KV head, as DeepSeek V3 and V3.2 use, and any number of query
heads. An empty row gives 0 with an LSE of +inf. Each has one extra keyword, ``backend``.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from .attention import paged_mla, sparse_mla, sparse_state
from .checks import FLOATS, INDICES, Backend, expect_tensor
from .lse import to_flashmla_decode, to_flashmla_prefill
from .merge import merge_states
from .mla_rows import LATENT_DIM, PACKED_BYTES, ROW_DIM

__all__ = [
    "FlashMLASchedMeta",
    "flash_mla_sparse_fwd",
    "flash_mla_with_kvcache",
    "get_mla_metadata",
]


@dataclass(frozen=True)
class FlashMLASchedMeta:
    """Holds nothing: the kernels divide their work on the device, so no schedule can go stale."""


def get_mla_metadata(*args: object, **kwargs: object) -> tuple[FlashMLASchedMeta, None]:
    """Return ``(tile_scheduler_metadata, num_splits)``. As in FlashMLA, arguments are ignored."""
    return FlashMLASchedMeta(), None


def flash_mla_sparse_fwd(
    q: Tensor,
    kv: Tensor,
    indices: Tensor,
    sm_scale: float,
    d_v: int = LATENT_DIM,
    attn_sink: Tensor | None = None,
    topk_length: Tensor | None = None,
    out: Tensor | None = None,
    *,
    backend: Backend = "auto",
) -> tuple[Tensor, Tensor, Tensor]:
    """Sparse prefill. Returns ``out [s, h, 512]``, ``max_logits [s, h]`` and ``lse [s, h]``.

    Args:
        q: ``[s, h, 576]``.
        kv: ``[n, 1, 576]``.
        indices: ``[s, 1, k]`` rows of ``kv``. Those outside it are skipped.
        sm_scale: Multiplies the logits.
        d_v: 512.
        attn_sink: Float32 ``[h]`` logits that join the softmax's denominator, but not the LSE.
        topk_length: ``[s]``: how many leading indices of each token count.
        out: Receives the output.
        backend: That of ``sparse_mla``.
    """
    _expect_latent("d_v", d_v)
    expect_tensor("q", q, FLOATS, None, s=None, h=None, dim=ROW_DIM)
    expect_tensor("kv", kv, (q.dtype,), q.device, n=None, kv_heads=1, row=ROW_DIM)
    expect_tensor("indices", indices, INDICES, q.device, s=q.shape[0], kv_heads=1, k=None)
    slots = _leading(indices, "topk_length", topk_length)
    result, lse, max_logits = sparse_state(q, kv, slots, sm_scale, None, backend, with_peaks=True)
    result = _with_sink(result, lse, attn_sink)
    return _deliver(result, out), max_logits, to_flashmla_prefill(lse)


def flash_mla_with_kvcache(
    q: Tensor,
    k_cache: Tensor,
    block_table: Tensor | None,
    cache_seqlens: Tensor | None,
    head_dim_v: int,
    tile_scheduler_metadata: object,
    num_splits: object = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    is_fp8_kvcache: bool = False,
    indices: Tensor | None = None,
    attn_sink: Tensor | None = None,
    extra_k_cache: Tensor | None = None,
    extra_indices_in_kvcache: Tensor | None = None,
    topk_length: Tensor | None = None,
    extra_topk_length: Tensor | None = None,
    out: Tensor | None = None,
    *,
    backend: Backend = "auto",
) -> tuple[Tensor, Tensor]:
    """Dense or sparse decode. Returns ``out [b, s, h, 512]`` and ``lse [b, h, s]``.

    Args:
        q: ``[b, s, h, 576]``.
        k_cache: ``[pages, page, 1, 576]``, or ``[pages, page, 1, 656]`` bytes.
        block_table: ``[b, columns]``. Dense only.
        cache_seqlens: ``[b]``. Dense only.
        head_dim_v: 512.
        tile_scheduler_metadata: Ignored.
        num_splits: Ignored.
        softmax_scale: By default, ``576 ** -0.5``.
        causal: Dense only.
        is_fp8_kvcache: The caches hold 656-byte rows. Sparse only.
        indices: ``[b, s, k]`` slots, or -1. They make the call sparse.
        attn_sink: As in ``flash_mla_sparse_fwd``.
        extra_k_cache: A second cache to attend to. Sparse only.
        extra_indices_in_kvcache: Its slots.
        topk_length: ``[b]``: how many leading indices of each request count. Sparse only.
        extra_topk_length: The same for the second cache.
        out: Receives the output.
        backend: That of ``paged_mla`` and ``sparse_mla``.
    """
    _expect_latent("head_dim_v", head_dim_v)
    expect_tensor("q", q, FLOATS, None, b=None, s=None, h=None, dim=ROW_DIM)
    scale = ROW_DIM**-0.5 if softmax_scale is None else softmax_scale
    batch, length = q.shape[:2]
    rows = _cache_rows("k_cache", k_cache, q, is_fp8_kvcache)

    if indices is None:
        _expect_unset(
            "without indices",
            is_fp8_kvcache=is_fp8_kvcache,
            topk_length=topk_length,
            extra_k_cache=extra_k_cache,
        )
        result, lse = _dense(q, rows, block_table, cache_seqlens, scale, causal, backend)
    else:
        _expect_unset("with indices", causal=causal)
        expect_tensor("indices", indices, INDICES, q.device, b=batch, s=length, k=None)
        slots = _leading(indices, "topk_length", topk_length)
        result, lse = sparse_mla(q.flatten(0, 1), rows, slots, scale=scale, backend=backend)

    extra = extra_indices_in_kvcache
    if extra_k_cache is None:
        _expect_unset(
            "without extra_k_cache",
            extra_indices_in_kvcache=extra,
            extra_topk_length=extra_topk_length,
        )
    else:
        rows = _cache_rows("extra_k_cache", extra_k_cache, q, is_fp8_kvcache)
        extra = expect_tensor(
            "extra_indices_in_kvcache", extra, INDICES, q.device, b=batch, s=length, k=None
        )
        slots = _leading(extra, "extra_topk_length", extra_topk_length)
        more, more_lse = sparse_mla(q.flatten(0, 1), rows, slots, scale=scale, backend=backend)
        outs, lses = torch.stack([result, more]), torch.stack([lse, more_lse])
        result, lse = merge_states(outs, lses, backend=backend)

    result = _with_sink(result, lse, attn_sink).view(*q.shape[:3], LATENT_DIM)
    return _deliver(result, out), to_flashmla_decode(lse, batch=batch)


def _dense(
    q: Tensor,
    rows: Tensor,
    block_table: Tensor | None,
    lengths: Tensor | None,
    scale: float,
    causal: bool,
    backend: Backend,
) -> tuple[Tensor, Tensor]:
    batch, length = q.shape[:2]
    table = expect_tensor("block_table", block_table, INDICES, q.device, b=batch, columns=None)
    lengths = expect_tensor("cache_seqlens", lengths, INDICES, q.device, b=batch)
    starts = None
    if length != 1:
        starts = torch.arange(batch + 1, dtype=torch.int32, device=q.device) * length
    return paged_mla(
        q.flatten(0, 1),
        rows,
        table,
        lengths,
        scale=scale,
        query_starts=starts,
        causal=causal,
        backend=backend,
    )


def _cache_rows(name: str, cache: Tensor, q: Tensor, packed: bool) -> Tensor:
    dtypes = (torch.uint8, torch.int8, torch.float8_e4m3fn) if packed else (q.dtype,)
    row = PACKED_BYTES if packed else ROW_DIM
    expect_tensor(name, cache, dtypes, q.device, pages=None, page=None, kv_heads=1, row=row)
    return (cache.view(torch.uint8) if packed else cache)[:, :, 0]


def _leading(indices: Tensor, name: str, lengths: Tensor | None) -> Tensor:
    """``[a, b, k]`` indices as ``[a * b, k]`` slots, without those past ``lengths [a]``."""
    if lengths is not None:
        expect_tensor(name, lengths, INDICES, indices.device, rows=indices.shape[0])
        columns = torch.arange(indices.shape[2], device=indices.device)
        indices = torch.where(columns < lengths[:, None, None], indices, -1)
    return indices.flatten(0, 1)


def _with_sink(result: Tensor, lse: Tensor, sink: Tensor | None) -> Tensor:
    if sink is None:
        return result
    expect_tensor("attn_sink", sink, (torch.float32,), lse.device, h=lse.shape[1])
    share = torch.where(lse.isinf(), 0, torch.sigmoid(lse - sink))
    return (result * share[..., None]).to(result.dtype)


def _deliver(result: Tensor, out: Tensor | None) -> Tensor:
    if out is None:
        return result
    axes = dict(zip(("b", "s", "h", "dim")[-result.dim() :], result.shape))
    return expect_tensor("out", out, (result.dtype,), result.device, **axes).copy_(result)


def _expect_latent(name: str, value_dim: int) -> None:
    if value_dim != LATENT_DIM:
        raise ValueError(f"{name}: expected {LATENT_DIM}, got {value_dim}")


def _expect_unset(when: str, **arguments: object) -> None:
    for name, value in arguments.items():
        if value is not None and value is not False:
            came = "a tensor" if isinstance(value, Tensor) else repr(value)
            raise ValueError(f"{name}: expected it to be unset {when}, got {came}")
