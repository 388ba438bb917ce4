"""Dense attention over a paged cache, for grouped heads and for MLA."""

from __future__ import annotations

from collections.abc import Callable

from torch import Tensor

from ..repeats import Operands
from .launch import NO_LIMIT, Launch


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
    plan_fields: list[int] | None,
    lookahead: int | None = None,
    softcap: float | None = None,
    sinks: Tensor | None = None,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
    out: Tensor | None = None,
    keep: Callable[[Launch], None] | None = None,
) -> tuple[Tensor, Tensor]:
    """``keep`` is given the launch, which also fits later calls with the same metadata."""
    operands = Operands(
        q, k_cache, v_cache, block_table, out, seq_lens, query_starts, sinks, k_scale, v_scale
    )
    before = NO_LIMIT if window is None else window - 1
    after = 0 if causal else NO_LIMIT if lookahead is None else lookahead
    launch = Launch(operands, scale, plan_fields, before, after, softcap)
    state = launch(operands)[:2]
    if keep is not None:
        keep(launch)
    return state
