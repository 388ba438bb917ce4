# mypy: allow-untyped-decorators
"""Steps that other programs' kernels may call as ``softmax.split_range`` and ``store_state``."""

import triton
import triton.language as tl

from .. import plan
from .numerics import LN2, narrow

MIN_SPLIT_KEYS = tl.constexpr(plan.MIN_SPLIT_KEYS)


@triton.jit
def split_range(
    begin: tl.tensor, end: tl.tensor, KEYS: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """This program's share of the keys ``begin:end``: whole tiles, and perhaps none."""
    share = tl.cdiv(tl.maximum(end - begin, 0), tl.num_programs(2))
    share = tl.cdiv(tl.maximum(share, MIN_SPLIT_KEYS), KEYS) * KEYS
    begin += tl.program_id(2) * share
    return begin, tl.minimum(begin + share, end)


@triton.jit
def store_state(
    outs: tl.tensor,
    lses: tl.tensor,
    rows: tl.tensor,
    live: tl.tensor,
    acc: tl.tensor,
    peak: tl.tensor,
    total: tl.tensor,
    DIM: tl.constexpr,
) -> None:
    empty = total == 0
    total = tl.where(empty, 1.0, total)
    tl.store(lses + rows, (peak + tl.log2(total)) * LN2, live)
    out = acc * (1.0 / total)[:, None]
    if outs.dtype.element_ty == tl.float32:
        # This is the workspace, and the merge does not read an empty split's output.
        live = live & (empty == 0)
    else:
        out = narrow(tl.where(empty[:, None], 0.0, out), outs.dtype.element_ty)
    columns = tl.arange(0, acc.shape[1])[None, :]
    tl.store(outs + rows[:, None] * DIM + columns, out, live[:, None] & (columns < DIM))
