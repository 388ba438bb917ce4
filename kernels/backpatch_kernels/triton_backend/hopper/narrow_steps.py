# mypy: allow-untyped-decorators
"""Steps of the narrow kernel, whose scores have a row for each key."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import fence_async_shared

from .common import sync_warps
from .softmax import any_too_heavy


@gluon.jit
def sum_own_keys(weights: gl.tensor) -> gl.tensor:
    """Each thread adds up its two keys. The threads' sums meet only in ``sum_all_keys``."""
    return gl.sum(weights.reshape([4, 2, 8, weights.shape[1]]), 1)


@gluon.jit
def sum_all_keys(totals: gl.tensor, LAYOUT: gl.constexpr) -> gl.tensor:
    return gl.convert_layout(gl.sum(gl.sum(totals, 1), 0), LAYOUT)


@gluon.jit
def outgrows_peak(weights: gl.tensor, votes: gl.shared_memory_descriptor) -> gl.tensor:
    return any_too_heavy(gl.sum(weights.reshape([64, weights.shape[1] // 8, 8]), 1), votes)


@gluon.jit
def raise_peak(logits: gl.tensor, peak: gl.tensor, totals: gl.tensor) -> tuple[gl.tensor, ...]:
    """A tile's weights, the decay of what came before, the new peak and the decayed ``totals``."""
    new_peak = gl.maximum(peak, gl.max(logits, 0))
    # A row may have seen no key yet, and -inf minus -inf is NaN.
    shift = gl.where(new_peak == float("-inf"), 0.0, new_peak)
    decay = gl.exp2(peak - shift)[None, :]
    decays = gl.max(decay.broadcast_to(logits.shape).reshape([4, 2, 8, logits.shape[1]]), 1)
    totals *= gl.convert_layout(decays, totals.type.layout, assert_trivial=True)
    return gl.exp2(logits - shift[None, :]), decay, new_peak, totals


@gluon.jit
def share_weights(weights: gl.tensor) -> gl.shared_memory_descriptor:
    LAYOUT: gl.constexpr = gl.NVMMASharedLayout(2 * weights.shape[1], 16, 2)
    tile = gl.allocate_shared_memory(weights.dtype, weights.shape, LAYOUT)
    tile.store(weights)
    fence_async_shared()
    sync_warps()
    return tile
