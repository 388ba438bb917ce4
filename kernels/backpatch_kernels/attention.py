"""Attention over a paged cache: dense with grouped heads, dense MLA and sparse MLA."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial

import torch
from torch import Tensor

from . import ops, repeats
from .checks import FLOATS, HALVES, INDICES, Backend, expect_at_least, expect_tensor, pick_backend
from .mla_rows import LATENT_DIM, PACKED_BYTES, ROW_DIM
from .plan import SplitPlan

FP8 = torch.float8_e4m3fn


def paged_attention(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    *,
    scale: float | None = None,
    query_starts: Tensor | None = None,
    causal: bool = True,
    window: int | tuple[int, int] | list[int] | None = None,
    softcap: float | None = None,
    sinks: Tensor | None = None,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
    out: Tensor | None = None,
    plan: SplitPlan | None = None,
    backend: Backend = "auto",
) -> tuple[Tensor, Tensor]:
    """Attention with grouped heads. Returns ``out [tokens, heads, value_dim]`` and its LSE.

    Args:
        q: ``[tokens, heads, dim]``.
        k_cache: ``[pages, page, kv_heads, dim]``, with any strides. ``kv_heads`` divides ``heads``.
            Of ``q``'s dtype, or float8_e4m3fn.
        v_cache: ``[pages, page, kv_heads, value_dim]`` of the same dtype, with any strides.
        block_table: ``[batch, columns]`` page numbers. Entries that are not needed are not read.
        seq_lens: ``[batch]`` context lengths, query tokens included. 0 marks a padding request.
        scale: Multiplies the logits. By default, ``dim ** -0.5``.
        query_starts: ``[batch + 1]`` offsets into ``q``, from 0. Tokens past the last offset are
            padding. Without it, each request has one token.
        causal: A request's query tokens are its last ones, and each sees no later position.
        window: With ``causal``, each token sees only this many positions, its own included. Or
            FlashAttention's ``(left, right)``: how many it sees on each side of its own. -1 is
            no limit.
        softcap: Turns each scaled logit ``s`` into ``softcap * tanh(s / softcap)``. 0 is none.
        sinks: ``[heads]``: one more logit for each head, which has no value. The LSE counts it.
        k_scale: One float32 value that multiplies a float8 ``k_cache``. By default, 1.
        v_scale: The same for ``v_cache``.
        out: Receives the output, with any strides.
        plan: From ``plan_splits``, to fix the splits. Without one, the work is shared out evenly.
        backend: ``"triton"``, ``"torch"``, or ``"auto"`` for Triton on a GPU.
    """
    operands = repeats.Operands(
        q, k_cache, v_cache, block_table, out, seq_lens, query_starts, sinks, k_scale, v_scale
    )
    key, state = repeats.repeat(operands, "grouped", scale, causal, window, softcap, plan, backend)
    if state is not None:
        return state
    _check_queries(q, None)
    _, heads, dim = q.shape
    device = q.device
    expect_tensor(
        "k_cache", k_cache, (q.dtype, FP8), device, pages=None, page=None, kv_heads=None, dim=dim
    )
    pages, page, kv_heads, _ = k_cache.shape
    dtypes = (k_cache.dtype,)
    expect_tensor(
        "v_cache", v_cache, dtypes, device, pages=pages, page=page, kv_heads=kv_heads, dim=None
    )
    _check_axes("k_cache", k_cache)
    _check_axes("v_cache", v_cache)
    if heads % kv_heads:
        raise ValueError(
            f"k_cache: expected kv_heads to divide the {heads} heads of q, got {kv_heads}"
        )
    _check_batch(q, block_table, seq_lens, query_starts)
    if softcap is not None and not 0 <= softcap < float("inf"):
        raise ValueError(f"softcap: expected a finite number of at least 0, got {softcap}")
    if sinks is not None:
        expect_tensor("sinks", sinks, FLOATS, device, heads=heads)
    _check_cache_scale("k_scale", k_scale, k_cache)
    _check_cache_scale("v_scale", v_scale, v_cache)
    window, lookahead = _read_window(window, causal)
    value_dim = v_cache.shape[3]
    arguments = (
        _attention_backend(backend, q),
        q,
        k_cache,
        v_cache,
        block_table,
        seq_lens,
        query_starts,
        dim**-0.5 if scale is None else scale,
        causal,
        window,
        _plan_fields(plan, q, value_dim),
        lookahead,
        softcap or None,
        sinks,
        k_scale,
        v_scale,
    )
    return _run("paged", arguments, _checked_out(out, q, value_dim), key)


def paged_mla(
    q: Tensor,
    kv_cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    *,
    scale: float | None = None,
    query_starts: Tensor | None = None,
    causal: bool = True,
    out: Tensor | None = None,
    plan: SplitPlan | None = None,
    backend: Backend = "auto",
) -> tuple[Tensor, Tensor]:
    """Multi-head latent attention. Returns ``out [tokens, heads, 512]`` and its LSE.

    ``q`` is ``[tokens, heads, 576]``. ``kv_cache`` is ``[pages, page, 576]`` or
    ``[pages, page, 1, 576]``, with any strides. The other arguments are those of
    ``paged_attention``.
    """
    operands = repeats.Operands(q, kv_cache, None, block_table, out, seq_lens, query_starts)
    key, state = repeats.repeat(operands, "mla", scale, causal, plan, backend)
    if state is not None:
        return state
    _check_queries(q, ROW_DIM)
    kv_cache = _with_head_axis(kv_cache, (q.dtype,), q.device, ROW_DIM)
    _check_batch(q, block_table, seq_lens, query_starts)
    arguments = (
        _attention_backend(backend, q),
        q,
        kv_cache,
        None,
        block_table,
        seq_lens,
        query_starts,
        ROW_DIM**-0.5 if scale is None else scale,
        causal,
        None,
        _plan_fields(plan, q, LATENT_DIM),
    )
    return _run("paged", arguments, _checked_out(out, q, LATENT_DIM), key)


def sparse_mla(
    q: Tensor,
    kv_cache: Tensor,
    slots: Tensor,
    *,
    scale: float | None = None,
    out: Tensor | None = None,
    plan: SplitPlan | None = None,
    backend: Backend = "auto",
) -> tuple[Tensor, Tensor]:
    """MLA over the slots that each token lists. Returns ``out [tokens, heads, 512]`` and its LSE.

    Args:
        q: ``[tokens, heads, 576]``.
        kv_cache: ``[pages, page, 576]`` of ``q``'s dtype, or ``[pages, page, 656]`` uint8 as
            ``pack_fp8_rows`` makes it. Either may have an axis of one KV head before the last.
        slots: ``[tokens, k]``, each ``page number * page size + offset``. An entry outside the
            cache, such as -1, is skipped wherever it stands. A repeated one counts each time.
        scale: Multiplies the logits. By default, ``576 ** -0.5``.
        out: Receives the output, with any strides.
        plan: From ``plan_splits``, to fix the splits. Without one, the work is shared out evenly.
        backend: ``"triton"``, ``"torch"``, or ``"auto"`` for Triton on a GPU.
    """
    operands = repeats.Operands(q, kv_cache, None, slots, out)
    key, state = repeats.repeat(operands, "sparse", scale, plan, backend)
    if state is not None:
        return state
    arguments = (*_sparse_arguments(q, kv_cache, slots, scale, plan, backend), False)
    return _run("sparse", arguments, _checked_out(out, q, LATENT_DIM), key)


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
    return ops.sparse(*_sparse_arguments(q, kv_cache, slots, scale, plan, backend), with_peaks)


def _run(
    operator: str, arguments: tuple[object, ...], out: Tensor | None, key: Hashable | None
) -> tuple[Tensor, Tensor]:
    """Run checked arguments. The first is the back end."""
    if key is not None and arguments[0] == "triton":
        from . import triton_backend

        keep = partial(repeats.remember, key)
        out, lse = getattr(triton_backend, operator)(*arguments[1:], out=out, keep=keep)[:2]
    elif out is None:
        out, lse = getattr(ops, operator)(*arguments)[:2]
    else:
        lse = getattr(ops, f"{operator}_into")(out, *arguments)
    return out, lse


def _sparse_arguments(
    q: Tensor,
    kv_cache: Tensor,
    slots: Tensor,
    scale: float | None,
    plan: SplitPlan | None,
    backend: Backend,
) -> tuple[object, ...]:
    _check_queries(q, ROW_DIM)
    row = PACKED_BYTES if getattr(kv_cache, "dtype", None) == torch.uint8 else ROW_DIM
    kv_cache = _with_head_axis(kv_cache, (q.dtype, torch.uint8), q.device, row).squeeze(2)
    expect_tensor("slots", slots, INDICES, q.device, tokens=q.shape[0], k=None)
    scale = ROW_DIM**-0.5 if scale is None else scale
    fields = _plan_fields(plan, q, LATENT_DIM)
    return _attention_backend(backend, q), q, kv_cache, slots, scale, fields


def _with_head_axis(
    cache: Tensor, dtypes: tuple[torch.dtype, ...], device: torch.device, row: int
) -> Tensor:
    """An MLA cache as ``[pages, page, 1, row]``, whether or not it came with the third axis."""
    has_axis = isinstance(cache, Tensor) and cache.dim() == 4
    heads = {"kv_heads": 1} if has_axis else {}
    expect_tensor("kv_cache", cache, dtypes, device, pages=None, page=None, **heads, row=row)
    _check_axes("kv_cache", cache)
    return cache if has_axis else cache.unsqueeze(2)


def _read_window(
    window: int | tuple[int, int] | list[int] | None, causal: bool
) -> tuple[int | None, int | None]:
    """The positions that a token sees up to and with its own, and those after it. None is all."""
    if isinstance(window, (tuple, list)):
        if len(window) != 2:
            raise ValueError(f"window: expected a (left, right) pair, got {window}")
        left, right = window
        expect_at_least(-1, window=left)
        expect_at_least(-1, window=right)
        return None if left in (None, -1) else left + 1, None if right == -1 else right
    if window is None or window == -1:
        return None, None
    expect_at_least(1, window=window)
    if not causal:
        raise ValueError(
            f"window: expected None unless causal is set, got {window}; "
            "a (left, right) pair gives a window on both sides"
        )
    return window, None


def _check_cache_scale(name: str, scale: Tensor | None, cache: Tensor) -> None:
    if scale is None:
        return
    if cache.dtype != FP8:
        raise ValueError(f"{name}: expected None unless the cache is {FP8}, got {cache.dtype}")
    shape = {"values": 1} if isinstance(scale, Tensor) and scale.dim() else {}
    expect_tensor(name, scale, (torch.float32,), cache.device, **shape)


def _checked_out(out: Tensor | None, q: Tensor, value_dim: int) -> Tensor | None:
    if out is None:
        return None
    tokens, heads, _ = q.shape
    expect_tensor("out", out, (q.dtype,), q.device, tokens=tokens, heads=heads, dim=value_dim)
    for size, stride in zip(out.shape, out.stride()):
        if stride == 0 and size > 1:
            raise ValueError(f"out: expected no expanded axis, got strides {list(out.stride())}")
    return out


def _check_queries(q: Tensor, dim: int | None) -> None:
    expect_tensor("q", q, FLOATS, None, tokens=None, heads=None, dim=dim)
    _check_axes("q", q)


def _check_axes(name: str, tensor: Tensor) -> None:
    if 0 in tensor.shape[1:]:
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
