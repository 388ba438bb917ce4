"""The compiled operators that the layer calls, on the shared kernels and with their real limits."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from backpatch_kernels import flashmla, lse, merge_states, paged_attention, unpack_fp8_rows

from ..versions import since

# While this is a list, each native call adds its name and a digest of its arguments.
calls: list[str] | None = None


def install() -> None:
    """Put the stand-ins where vLLM's own Python wrappers look for the compiled operators."""
    for namespace, operators in {
        "_C": [merge_attn_states],
        "_C_cache_ops": [
            concat_mla_q,
            cp_gather_and_upconvert_fp8_kv_cache,
            cp_gather_cache,
            gather_and_maybe_dequant_cache,
        ],
        "_flashmla_C": [sparse_decode_fwd, sparse_prefill_fwd],
    }.items():
        for operator in operators:
            setattr(getattr(torch.ops, namespace), operator.__name__, operator)


def digest(value: object) -> str:
    """Equal for tensors only if their layouts and bits are."""
    if not isinstance(value, Tensor):
        return repr(value)
    bits = value.contiguous().view(-1).view(torch.uint8).numpy().tobytes()
    return f"{value.dtype}{list(value.shape)}/{value.stride()}#{hashlib.sha1(bits).hexdigest()[:8]}"


def _recorded(operator: Callable[..., Any], name: str = "") -> Callable[..., Any]:
    @functools.wraps(operator)
    def call(*args: Any, **kwargs: Any) -> Any:
        if calls is not None:
            named = [f"{key}={digest(value)}" for key, value in kwargs.items()]
            calls.append(f"{name or operator.__name__}({', '.join([*map(digest, args), *named])})")
        return operator(*args, **kwargs)

    return call


class RecordedKernel:
    """A Triton kernel whose launches are recorded too, and interpreted once for equal inputs."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel
        self.arg_names = kernel.arg_names
        self._results: dict[str, list[Tensor]] = {}

    def __getitem__(self, grid: tuple[int, ...]) -> Callable[..., Any]:
        def launch(*args: Any, **kwargs: Any) -> None:
            values = [*args, *kwargs.values()]
            tensors = [value for value in values if isinstance(value, Tensor)]
            key = repr([grid, *kwargs, *map(digest, values)])
            if key not in self._results:
                self._kernel[grid](*args, **kwargs)
                self._results[key] = [tensor.clone() for tensor in tensors]
            for tensor, result in zip(tensors, self._results[key]):
                tensor.copy_(result)

        return _recorded(launch, f"{self._kernel.fn.__name__}[{grid}]")


def _demand(condition: object, limit: str) -> None:
    if not condition:
        raise RuntimeError(f"A native call broke a limit: {limit}")


def _demand_sparse(q: Tensor, indices: Tensor) -> None:
    _demand(q.shape[-2] in (64, 128), f"FlashMLA takes 64 or 128 heads, not {q.shape[-2]}")
    _demand(q.dtype == torch.bfloat16 and indices.dtype == torch.int32, "bf16 q, int32 indices")
    _demand(q.stride(-1) == indices.stride(-1) == 1, "the last dimension must be contiguous")
    _demand(q.numel(), "a launch needs at least one query")


@_recorded
def sparse_prefill_fwd(
    q: Tensor,
    kv: Tensor,
    indices: Tensor,
    scale: float,
    d_v: int,
    sink: Tensor | None,
    topk_length: Tensor | None,
    out: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor]:
    _demand_sparse(q, indices)
    _demand(kv.numel(), "the keys cannot be empty")
    if topk_length is not None:
        _demand(topk_length.dtype == torch.int32 and topk_length.is_contiguous(), "int32 lengths")
    return flashmla.flash_mla_sparse_fwd(q, kv, indices, scale, d_v, sink, topk_length, out)


@_recorded
def sparse_decode_fwd(
    q: Tensor,
    cache: Tensor,
    indices: Tensor,
    topk_length: Tensor | None,
    sink: Tensor | None,
    schedule: Tensor | None,
    splits: Tensor | None,
    extra_cache: Tensor | None,
    extra_indices: Tensor | None,
    extra_length: Tensor | None,
    d_v: int,
    scale: float,
    *options: object,
) -> tuple[Tensor, Tensor, Tensor | None, Tensor | None]:
    _demand_sparse(q, indices)
    _demand(all(option is None or option is False for option in options), "no output buffer")
    _demand(topk_length is None, "sm_90 takes no topk_length with 656-byte rows")
    slots = cache.shape[0] * cache.shape[1]
    _demand(indices.min() >= -1 and indices.max() < slots, "an index is a slot or -1")
    result, sums = flashmla.flash_mla_with_kvcache(
        q, cache, None, None, d_v, None, softmax_scale=scale, is_fp8_kvcache=True, indices=indices
    )
    # FlashMLA returns a transposed view of [batch, length, heads].
    return result, sums.mT.contiguous().mT, schedule, splits


@_recorded
def concat_mla_q(latent: Tensor, rope: Tensor, out: Tensor) -> None:
    out[:, : latent.shape[1]] = torch.cat([latent, rope], dim=-1)


def _gather(cache: Tensor, table: Tensor, bounds: list[int], skips: Tensor | None) -> Tensor:
    _demand(bounds[-1] > 0, "a gather needs at least one row")
    page_size = cache.shape[1]
    rows = []
    for request, (start, end) in enumerate(zip(bounds, bounds[1:])):
        positions = torch.arange(end - start) + (0 if skips is None else skips[request])
        _demand((positions < table.shape[1] * page_size).all(), "a gather overran the block table")
        rows.append(cache[table[request, positions // page_size], positions % page_size])
    return torch.cat(rows)


@_recorded
def cp_gather_and_upconvert_fp8_kv_cache(
    cache: Tensor, out: Tensor, table: Tensor, *rest: Any
) -> None:
    # Lengths are passed only before 0.26: a request ends where the next starts, or with `out`.
    if not since("0.26.0"):
        rest = (*rest[1:], None)
    starts, batch, skips = rest[:3]
    out.copy_(unpack_fp8_rows(_gather(cache, table, [*starts[:batch].tolist(), len(out)], skips)))


@_recorded
def cp_gather_cache(
    cache: Tensor, out: Tensor, table: Tensor, bounds: Tensor, batch: int, skips: Tensor | None
) -> None:
    rows = _gather(cache, table, bounds[: batch + 1].tolist(), skips)
    out[: len(rows)] = rows


@_recorded
def gather_and_maybe_dequant_cache(
    cache: Tensor,
    out: Tensor,
    table: Tensor,
    bounds: Tensor,
    _requests: Tensor,
    tokens: int,
    _cache_dtype: str,
    _scale: Tensor,
    skips: Tensor | None,
) -> None:
    out[:tokens] = _gather(cache, table, bounds.tolist(), skips)


@_recorded
def flash_attn_varlen_func(
    *,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_k: int,
    softmax_scale: float,
    causal: bool,
    return_softmax_lse: bool,
    out: Tensor | None = None,
    **_tuning: object,
) -> Tensor | tuple[Tensor, Tensor]:
    """FlashAttention 3, to which vLLM sends a prefill that is no longer than the top-k."""
    one_token_pages = cu_seqlens_k[:-1, None] + torch.arange(max_seqlen_k, dtype=torch.int32)
    result, sums = paged_attention(
        q,
        k[:, None],
        v[:, None],
        one_token_pages,
        cu_seqlens_k.diff(),
        scale=softmax_scale,
        query_starts=cu_seqlens_q,
        causal=causal,
    )
    result = result if out is None else out.copy_(result)
    return (result, lse.to_flash_attention(sums, version=3)) if return_softmax_lse else result


@_recorded
def merge_attn_states(
    out: Tensor,
    out_lse: Tensor | None,
    prefix: Tensor,
    prefix_lse: Tensor,
    suffix: Tensor,
    suffix_lse: Tensor,
    tokens_with_prefix: int | None,
    _output_scale: Tensor | None,
) -> None:
    sums = torch.stack([lse.from_flash_attention(part) for part in (prefix_lse, suffix_lse)])
    if tokens_with_prefix is not None:
        sums[0, tokens_with_prefix:] = -torch.inf
    result, total = merge_states(torch.stack([prefix, suffix]), sums)
    out.copy_(result)
    if out_lse is not None:
        out_lse.copy_(total.T)
