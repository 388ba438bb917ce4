"""The kernels' signatures. Triton and Gluon each compile them with their own bodies."""

from collections.abc import Callable
from typing import Any

import triton.language as tl

from .arguments import Batch, Results, Spec, Tensors

# What changes from batch to batch must not cause another compilation.
_SIZES = ["tokens", "size", "capacity", "id_limit", "before", "after", "least_share", "split_rows"]
_STRIDES = ["q_token_stride", "q_head_stride", "out_token_stride", "out_head_stride"]
_COUNTS = [*_SIZES, *_STRIDES, "table_stride"]
_SMALL_TENSORS = ["table", "seq_lens", "query_starts", "sinks", "k_scale", "v_scale"]


def make_entries(jit: Callable[..., Any]) -> tuple[Any, Any]:
    decorate = jit(do_not_specialize=_COUNTS, do_not_specialize_on_alignment=_SMALL_TENSORS)
    return decorate(attention_kernel), decorate(join_kernel)


def join_kernel(
    out: tl.tensor,
    lse: tl.tensor,
    peaks: tl.tensor,
    workspace: tl.tensor,
    out_token_stride: tl.tensor,
    out_head_stride: tl.tensor,
    S: Spec,
    BODY: tl.constexpr,
) -> None:
    BODY(Results(out, out_token_stride, out_head_stride, lse, peaks, workspace), S)


def attention_kernel(
    q: tl.tensor,
    k_cache: tl.tensor,
    v_cache: tl.tensor,
    out: tl.tensor,
    lse: tl.tensor,
    peaks: tl.tensor,
    workspace: tl.tensor,
    table: tl.tensor,
    seq_lens: tl.tensor,
    query_starts: tl.tensor,
    sinks: tl.tensor,
    k_scale: tl.tensor,
    v_scale: tl.tensor,
    table_stride: tl.tensor,
    tokens: tl.tensor,
    size: tl.tensor,
    capacity: tl.tensor,
    id_limit: tl.tensor,
    before: tl.tensor,
    after: tl.tensor,
    least_share: tl.tensor,
    q_token_stride: tl.tensor,
    q_head_stride: tl.tensor,
    out_token_stride: tl.tensor,
    out_head_stride: tl.tensor,
    split_rows: tl.tensor,
    scale: tl.tensor,
    softcap: tl.tensor,
    S: Spec,
    BODY: tl.constexpr,
) -> None:
    """A tensor that ``S`` says is absent is never read, and any other stands in its place."""
    if S.PLANNED:
        skipped = tl.program_id(1).to(tl.int64) * split_rows
        out += skipped * S.VALUE_DIM
        lse += skipped
        peaks += skipped
    batch = Batch(
        table,
        table_stride,
        seq_lens,
        query_starts,
        tokens,
        size,
        capacity,
        id_limit,
        before,
        after,
        least_share,
    )
    io = Tensors(
        q,
        q_token_stride,
        q_head_stride,
        k_cache,
        v_cache,
        scale,
        softcap,
        sinks,
        k_scale,
        v_scale,
        out,
        out_token_stride,
        out_head_stride,
        lse,
        peaks,
        workspace,
    )
    BODY(batch, io, S)
