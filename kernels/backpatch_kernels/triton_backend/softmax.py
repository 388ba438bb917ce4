# mypy: allow-untyped-decorators
"""The steps of an online softmax. Logits are in base 2 until they are stored."""

import triton
import triton.language as tl

from .arguments import Spec, Tensors
from .numerics import LN2, dot, narrow
from .released import MIN_SPLIT_KEYS, split_range, store_state  # noqa: F401


@triton.jit
def logit_scale(io: Tensors, S: Spec) -> tl.tensor:
    """What turns a product of query and key into a logit."""
    scale = io.scale
    if S.K_SCALE:
        scale *= tl.load(io.k_scale)
    return scale


@triton.jit
def cap_scores(
    scores: tl.tensor, scale: tl.tensor, io: Tensors, S: Spec
) -> tuple[tl.tensor, tl.tensor]:
    """Scores under the softcap, if there is one, and the factor that makes them base 2 logits."""
    if S.SOFTCAP:
        x = scores * (scale / io.softcap)
        # This form of tanh is finite for any x. Near 0 it cancels, and the series takes over.
        far = 1.0 - 2.0 / (tl.exp2(tl.minimum(x * (2.0 / LN2), 64.0, tl.PropagateNan.ALL)) + 1.0)
        near = tl.where(tl.abs(x) < 0.04, x, 0.0)
        scores = tl.where(tl.abs(x) < 0.04, near - near * near * near * (1.0 / 3.0), far)
        scale = io.softcap
    return scores, scale / LN2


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
