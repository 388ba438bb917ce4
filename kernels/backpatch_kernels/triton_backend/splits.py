"""From a plan to the buffers that an attention kernel writes, and from those to the result."""

from __future__ import annotations

from torch import Tensor

from ..ops import empty_state
from ..plan import SplitPlan, count_processors, plan_splits
from .merge import merge


def resolve_plan(
    fields: list[int] | None, q: Tensor, batch: int, kv_heads: int, value_dim: int, most_keys: int
) -> SplitPlan:
    """The caller's plan, or one made from the shapes alone."""
    if fields is not None:
        tokens, heads, width, splits, batch_invariant = fields
        plan = SplitPlan(tokens, heads, width, splits, bool(batch_invariant))
        plan.check(tokens=q.shape[0], heads=q.shape[1], value_dim=value_dim)
        return plan
    return plan_splits(
        tokens=q.shape[0],
        heads=q.shape[1],
        value_dim=value_dim,
        kv_heads=kv_heads,
        batch=batch,
        context_hint=most_keys,
        processors=count_processors(q.device),
    )


def split_buffers(plan: SplitPlan, q: Tensor) -> tuple[Tensor, Tensor]:
    """``(outs, lses)`` by split. Their first axis is the launch's last."""
    if plan.splits == 1:
        out, lse = empty_state(q, plan.value_dim)
        return out[None], lse[None]
    outs, lses = plan.workspace(q.device)
    return outs[:, : len(q)], lses[:, : len(q)]


def join_splits(outs: Tensor, lses: Tensor, q: Tensor) -> tuple[Tensor, Tensor]:
    return (outs[0], lses[0]) if len(outs) == 1 else merge(outs, lses, q.dtype)
