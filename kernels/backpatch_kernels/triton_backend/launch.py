"""Launches attention: allocates, and joins what was split."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from ..mla_rows import LATENT_DIM
from ..plan import SplitPlan
from ..repeats import Operands
from .arguments import Spec
from .compiled import prepare
from .grid import Work, size_grids
from .splits import join_splits, resolve_plan, split_buffers
from .target import launching_on

# Farther than any context, and near enough that sums of positions fit in int32.
NO_LIMIT = 2**30
_LONG_QUERY = 2048  # Longer ones are tiled alike.


class Launch:
    """Attention on any operands with the metadata of those that it was made from."""

    def __init__(
        self,
        operands: Operands,
        scale: float,
        plan_fields: list[int] | None,
        before: int = NO_LIMIT,
        after: int = NO_LIMIT,
        softcap: float | None = None,
        with_peaks: bool = False,
    ) -> None:
        # The tuned dense kernels let a row's peak lag behind its largest logit.
        assert operands.seq_lens is None or not with_peaks
        q, k_cache, v_cache, table, out = operands[:5]
        tokens, heads, _ = q.shape
        value_dim = LATENT_DIM if v_cache is None else v_cache.shape[3]
        self._shape = (tokens, heads, value_dim)
        self._with_peaks = with_peaks
        size, columns = table.shape
        plan = None
        if plan_fields is not None:
            plan = resolve_plan(plan_fields, q, size, k_cache.shape[2], value_dim, columns)
        self._split_plan = plan if plan is not None and plan.splits > 1 else None
        if self._split_plan is not None:
            out = None  # The kernel writes to the plan's workspace.
        out_strides = (heads * value_dim, value_dim, 1) if out is None else out.stride()
        problem = _describe(operands, value_dim, out_strides)._replace(
            SOFTCAP=softcap is not None, PEAKS=with_peaks, PLANNED=plan is not None
        )

        slots_per_column = 1 if problem.SPARSE else problem.PAGE
        capacity = min(columns * slots_per_column, NO_LIMIT - tokens)
        id_limit = len(k_cache) * problem.PAGE // slots_per_column
        self._out_strides = [stride // problem.OUT_UNIT for stride in out_strides[:2]]
        strides = [*(stride // problem.Q_UNIT for stride in q.stride()[:2]), *self._out_strides]
        split_rows = 0 if plan is None else plan.tokens * heads
        wide = [count >= 2**31 for count in (table.stride(0), id_limit, split_rows, *strides)]
        kind = (*_call_kind(operands, problem, scale, plan), *wide)
        work = Work(tokens, size, capacity)
        with launching_on(q.device):
            self._kernels = prepare(problem, *kind)
            if plan is None and work.overflows_schedule(self._kernels.spec, self._kernels.teams):
                # So many jobs need no balancing.
                self._kernels = prepare(problem._replace(PLANNED=True), *kind)
        splits = 1 if plan is None else plan.splits
        self._grids = size_grids(self._kernels.spec, work, self._kernels.teams, splits)
        self._numbers = (
            table.stride(0),
            tokens,
            size,
            capacity,
            id_limit,
            min(before, NO_LIMIT),
            min(after, NO_LIMIT),
            self._grids.least_share,
            *strides,
            split_rows,
            float(scale),
            float(softcap or 0),
        )

    def __call__(self, operands: Operands) -> tuple[Tensor, Tensor, Tensor | None]:
        """``out``, the LSE and, on request, each row's largest logit."""
        q, out = operands.q, operands.out
        with launching_on(q.device):
            if self._split_plan is None or not self._shape[0]:
                out = q.new_empty(self._shape) if out is None else out
                lse = q.new_empty(self._shape[:2], dtype=torch.float32)
                peaks = torch.empty_like(lse) if self._with_peaks else None
                if self._shape[0]:
                    self._attend(operands, out, lse, peaks)
                return out, lse, peaks
            outs, lses = split_buffers(self._split_plan, q)
            peaks = lses.new_empty_strided(lses.shape, lses.stride()) if self._with_peaks else None
            self._attend(operands, outs, lses, peaks)
            merged, lse = join_splits(outs, lses, q)
            if out is not None:
                out.detach().copy_(merged)
            return merged if out is None else out, lse, None if peaks is None else peaks.amax(0)

    def _attend(self, operands: Operands, out: Tensor, lse: Tensor, peaks: Tensor | None) -> None:
        q, k_cache, v_cache, table = operands[:4]
        v_cache = k_cache if v_cache is None else v_cache
        if k_cache.dtype == torch.float8_e4m3fn:
            # As bytes, since Triton has the type only for some GPUs.
            k_cache, v_cache = k_cache.view(torch.uint8), v_cache.view(torch.uint8)
        workspace = lse.new_empty(self._grids.workspace_size)
        results = (out, lse, lse if peaks is None else peaks, workspace)
        small = [table if tensor is None else tensor.contiguous() for tensor in operands[5:]]
        tensors = (q, k_cache, v_cache, *results, table, *small)
        self._kernels.attention.launch(self._grids.attention, tensors, self._numbers)
        if self._grids.join is not None:
            self._kernels.join.launch(self._grids.join, results, self._out_strides)


def _describe(operands: Operands, value_dim: int, out_strides: tuple[int, ...]) -> Spec:
    q, k_cache, v_cache, table = operands[:4]
    _, page, kv_heads, dim = k_cache.shape
    k_page, k_slot, k_head, k_column = k_cache.stride()
    v_page, v_slot, v_head, v_column = (k_cache if v_cache is None else v_cache).stride()
    return Spec(
        GROUP=q.shape[1] // kv_heads,
        KV_HEADS=kv_heads,
        DIM=q.shape[2],
        VALUE_DIM=value_dim,
        PAGE=page,
        RAGGED=operands.query_starts is not None,
        SPARSE=operands.seq_lens is None,
        MLA=v_cache is None,
        PACKED=dim != q.shape[2],
        SINKS=operands.sinks is not None,
        K_SCALE=operands.k_scale is not None,
        V_SCALE=operands.v_scale is not None,
        K_PAGE=k_page,
        K_SLOT=k_slot,
        K_HEAD=k_head if kv_heads > 1 else 0,
        K_COLUMN=k_column,
        V_PAGE=v_page,
        V_SLOT=v_slot,
        V_HEAD=v_head if kv_heads > 1 else 0,
        V_COLUMN=v_column,
        TABLE_COLUMN=table.stride(1),
        # Triton notes only strides that are multiples of 16, but 8 values already fill a vector.
        Q_UNIT=math.gcd(q.stride(0), q.stride(1), 8),
        Q_COLUMN=q.stride(2),
        OUT_UNIT=math.gcd(*out_strides[:2], 8),
        OUT_COLUMN=out_strides[2],
    )


def _call_kind(
    operands: Operands, problem: Spec, scale: float, plan: SplitPlan | None
) -> tuple[Any, ...]:
    """The arguments of ``prepare`` after the problem, but for the widths of the integers."""
    q, k_cache, v_cache, table, out = operands[:5]
    writes_splits = plan is not None and plan.splits > 1
    misaligned = [
        tensor is not None and tensor.data_ptr() % 16 != 0
        for tensor in (q, k_cache, v_cache, None if writes_splits else out)
    ]
    plain = not any(misaligned) and scale > 0 and (problem.MLA or k_cache.dtype == q.dtype)
    query_len, rest = divmod(len(q), max(len(table), 1))
    if plan is not None and plan.batch_invariant:
        query_len, rest = 1, 0
    query_len = max(1, min(query_len, _LONG_QUERY))
    dtypes = [None if tensor is None else tensor.dtype for tensor in operands]
    return (query_len, rest != 0, plain, q.device, writes_splits, *misaligned, *dtypes)
