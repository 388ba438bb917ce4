# mypy: allow-untyped-decorators
"""The steps that the dense and sparse kernels share. Logits are in base 2 until they are stored."""

import triton
import triton.language as tl

from .. import plan
from .numerics import LN2, dot, narrow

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
def load_columns(
    rows: tl.tensor,
    live: tl.tensor,
    FIRST: tl.constexpr,
    WIDTH: tl.constexpr,
    DIM: tl.constexpr,
    STRIDE: tl.constexpr,
) -> tl.tensor:
    """``WIDTH`` columns from ``FIRST``, of rows that have ``DIM``.

    What is not live is never read. Masking its weight would not do: 0 * NaN is NaN.
    """
    columns = FIRST + tl.arange(0, WIDTH)
    mask = live[:, None]
    if FIRST + WIDTH > DIM:
        mask = mask & (columns < DIM)[None, :]
    if STRIDE != 1:
        columns = columns.to(tl.int64) * STRIDE
    return tl.load(rows[:, None] + columns[None, :], mask, other=0.0)


@triton.jit
def begin_state(ROWS: tl.constexpr, WIDTH: tl.constexpr) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """The weighted sum of values, the largest logit and the sum of weights, over no keys."""
    peak = tl.full([ROWS], float("-inf"), tl.float32)
    return tl.zeros([ROWS, WIDTH], tl.float32), peak, tl.zeros([ROWS], tl.float32)


@triton.jit
def fold_tile(
    acc: tl.tensor,
    peak: tl.tensor,
    total: tl.tensor,
    logits: tl.tensor,
    visible: tl.tensor,
    values: tl.tensor,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    logits = tl.where(visible, logits, float("-inf"))
    new_peak = tl.maximum(peak, tl.max(logits, 1))
    # A row may have seen no key yet, and -inf minus -inf is NaN.
    shift = tl.where(new_peak == float("-inf"), 0.0, new_peak)
    weights = tl.exp2(logits - shift[:, None])
    decay = tl.exp2(peak - shift)
    acc = dot(narrow(weights, values.dtype), values, acc * decay[:, None])
    return acc, new_peak, total * decay + tl.sum(weights, 1)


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
