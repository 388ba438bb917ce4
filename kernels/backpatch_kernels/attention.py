"""Attention over a paged cache: dense with grouped heads, dense MLA and sparse MLA."""

from __future__ import annotations

import torch
from torch import Tensor

from . import ops
from .checks import FLOATS, HALVES, INDICES, Backend, expect_at_least, expect_tensor, pick_backend
from .mla_rows import LATENT_DIM, PACKED_BYTES, ROW_DIM
from .plan import SplitPlan


def paged_attention(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    *,
    scale: float,
    query_starts: Tensor | None = None,
    causal: bool = True,
    window: int | None = None,
    plan: SplitPlan | None = None,
    backend: Backend = "auto",
) -> tuple[Tensor, Tensor]:
    """Attention with grouped heads. Returns ``out [tokens, heads, value_dim]`` and its LSE.

    Args:
        q: ``[tokens, heads, dim]``.
        k_cache: ``[pages, page, kv_heads, dim]``, with any strides. ``kv_heads`` divides ``heads``.
        v_cache: ``[pages, page, kv_heads, value_dim]``, with any strides.
        block_table: ``[batch, columns]`` page numbers. Entries that are not needed are not read.
        seq_lens: ``[batch]`` context lengths, query tokens included. 0 marks a padding request.
        scale: Multiplies the logits.
        query_starts: ``[batch + 1]`` offsets into ``q``, from 0. Tokens past the last offset are
            padding. Without it, each request has one token.
        causal: A request's query tokens are its last ones, and each sees no later position.
        window: With ``causal``, each token sees only this many positions, its own included.
        plan: From ``plan_splits``. By default, one is made from the shapes.
        backend: ``"triton"``, ``"torch"``, or ``"auto"`` for Triton on a GPU.
    """
    _check_queries(q, None)
    dtypes, device = (q.dtype,), q.device
    expect_tensor(
        "k_cache", k_cache, dtypes, device, pages=None, page=None, kv_heads=None, dim=q.shape[2]
    )
    pages, page, kv_heads, _ = k_cache.shape
    expect_tensor(
        "v_cache", v_cache, dtypes, device, pages=pages, page=page, kv_heads=kv_heads, dim=None
    )
    _check_axes("k_cache", k_cache)
    _check_axes("v_cache", v_cache)
    if q.shape[1] % kv_heads:
        raise ValueError(
            f"k_cache: expected kv_heads to divide the {q.shape[1]} heads of q, got {kv_heads}"
        )
    expect_at_least(1, window=window)
    if window is not None and not causal:
        raise ValueError(f"window: expected None unless causal is set, got {window}")
    _check_batch(q, block_table, seq_lens, query_starts)
    out, lse = ops.paged(
        _attention_backend(backend, q),
        *(q, k_cache, v_cache, block_table, seq_lens, query_starts),
        *(scale, causal, window, _plan_fields(plan, q, v_cache.shape[3])),
    )
    return out, lse


def paged_mla(
    q: Tensor,
    kv_cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    *,
    scale: float,
    query_starts: Tensor | None = None,
    causal: bool = True,
    plan: SplitPlan | None = None,
    backend: Backend = "auto",
) -> tuple[Tensor, Tensor]:
    """Multi-head latent attention. Returns ``out [tokens, heads, 512]`` and its LSE.

    ``q`` is ``[tokens, heads, 576]`` and ``kv_cache`` is ``[pages, page, 576]``, with any strides.
    The other arguments are those of ``paged_attention``.
    """
    _check_queries(q, ROW_DIM)
    expect_tensor("kv_cache", kv_cache, (q.dtype,), q.device, pages=None, page=None, row=ROW_DIM)
    _check_axes("kv_cache", kv_cache)
    _check_batch(q, block_table, seq_lens, query_starts)
    out, lse = ops.paged(
        _attention_backend(backend, q),
        *(q, kv_cache.unsqueeze(2), None, block_table, seq_lens, query_starts),
        *(scale, causal, None, _plan_fields(plan, q, LATENT_DIM)),
    )
    return out, lse


def sparse_mla(
    q: Tensor,
    kv_cache: Tensor,
    slots: Tensor,
    *,
    scale: float,
    plan: SplitPlan | None = None,
    backend: Backend = "auto",
) -> tuple[Tensor, Tensor]:
    """MLA over the slots that each token lists. Returns ``out [tokens, heads, 512]`` and its LSE.

    Args:
        q: ``[tokens, heads, 576]``.
        kv_cache: ``[pages, page, 576]`` of ``q``'s dtype, or ``[pages, page, 656]`` uint8 as
            ``pack_fp8_rows`` makes it.
        slots: ``[tokens, k]``, each ``page number * page size + offset``. An entry outside the
            cache, such as -1, is skipped wherever it stands. A repeated one counts each time.
        scale: Multiplies the logits.
        plan: From ``plan_splits``. By default, one is made from the shapes.
        backend: ``"triton"``, ``"torch"``, or ``"auto"`` for Triton on a GPU.
    """
    out, lse, _ = sparse_state(q, kv_cache, slots, scale, plan, backend, with_peaks=False)
    return out, lse


def sparse_state(
    q: Tensor,
    kv_cache: Tensor,
    slots: Tensor,
    scale: float,
    plan: SplitPlan | None,
    backend: Backend,
    *,
    with_peaks: bool,
) -> tuple[Tensor, ...]:
    """``sparse_mla`` with a third result: on request, each row's largest logit."""
    _check_queries(q, ROW_DIM)
    dtypes = (q.dtype, torch.uint8)
    row = PACKED_BYTES if getattr(kv_cache, "dtype", None) == torch.uint8 else ROW_DIM
    expect_tensor("kv_cache", kv_cache, dtypes, q.device, pages=None, page=None, row=row)
    _check_axes("kv_cache", kv_cache)
    expect_tensor("slots", slots, INDICES, q.device, tokens=q.shape[0], k=None)
    fields = _plan_fields(plan, q, LATENT_DIM)
    return ops.sparse(_attention_backend(backend, q), q, kv_cache, slots, scale, fields, with_peaks)


def _check_queries(q: Tensor, dim: int | None) -> None:
    expect_tensor("q", q, FLOATS, None, tokens=None, heads=None, dim=dim)
    _check_axes("q", q)


def _check_axes(name: str, tensor: Tensor) -> None:
    if any(size == 0 for size in tensor.shape[1:]):
        raise ValueError(f"{name}: expected no empty axis but the first, got {list(tensor.shape)}")


def _check_batch(
    q: Tensor, block_table: Tensor, seq_lens: Tensor, query_starts: Tensor | None
) -> None:
    batch = q.shape[0] if query_starts is None else None
    expect_tensor("seq_lens", seq_lens, INDICES, q.device, batch=batch)
    batch = seq_lens.shape[0]
    expect_tensor("block_table", block_table, INDICES, q.device, batch=batch, columns=None)
    if query_starts is not None:
        expect_tensor("query_starts", query_starts, INDICES, q.device, offsets=batch + 1)


def _attention_backend(backend: str, q: Tensor) -> str:
    if q.dtype in HALVES:
        return pick_backend(backend, q.device)
    if backend == "triton":
        raise ValueError(
            f"q: expected dtype torch.float16 or torch.bfloat16 on the Triton back end, "
            f"got {q.dtype}"
        )
    return pick_backend(backend, torch.device("cpu"))


def _plan_fields(plan: SplitPlan | None, q: Tensor, value_dim: int) -> list[int] | None:
    if plan is None:
        return None
    if not isinstance(plan, SplitPlan):
        raise TypeError(f"plan: expected this package's SplitPlan, got {type(plan)}")
    plan.check(tokens=q.shape[0], heads=q.shape[1], value_dim=value_dim)
    return [plan.tokens, plan.heads, plan.value_dim, plan.splits, int(plan.batch_invariant)]
