# mypy: allow-untyped-decorators
"""Device functions that patches call from a release's own Triton kernels.

Each is inlined, and gives the bits of the expression that it replaces wherever that was right.
"""

from __future__ import annotations

from .shims.announce import announce_fixes

try:
    import triton.language as tl
    from triton import jit
except ImportError:  # A build without Triton imports its kernels too, and never runs them.
    jit = staticmethod

announce_fixes()


@jit
def softcap_ratio(scores: tl.tensor, cap: tl.tensor) -> tl.tensor:
    """`scores / cap`, bounded where tanh is already 1 and `cap * exp(ratio)` is still finite."""
    return tl.clamp(scores / cap, -60.0, 60.0, propagate_nan=tl.PropagateNan.ALL)


@jit
def finite_maximum(maximum: tl.tensor) -> tl.tensor:
    """A softmax's maximum that is safe to subtract, and that any real score will replace."""
    return tl.maximum(maximum, -3.0e38, propagate_nan=tl.PropagateNan.ALL)


@jit
def weighted_sum(weights: tl.tensor, values: tl.tensor) -> tl.tensor:
    """`weights @ values`. fp8 would round a weight under 1/1000 to zero, so it is widened."""
    if values.dtype.is_fp8():
        values = values.to(tl.float16)
    return tl.dot(weights.to(values.dtype), values)


@jit
def zero_if_weightless(values: tl.tensor, weight: tl.tensor) -> tl.tensor:
    """Attention over no keys is undefined, often NaN, and a weight of zero does not cancel that."""
    return tl.where(weight == 0.0, 0.0, values)


@jit
def add_weighted(total: tl.tensor, values: tl.tensor, weight: tl.tensor) -> tl.tensor:
    """`total + values * weight` by the same rule, as one predicated instruction."""
    return tl.where(weight == 0.0, total, total + values.to(tl.float32) * weight)


@jit
def wide_product(index: tl.tensor, stride: tl.tensor) -> tl.tensor:
    """`index * stride` in 64 bits, for a buffer of more than 2 ** 31 elements."""
    return index.to(tl.int64) * stride


@jit
def with_cache_scale(value: tl.tensor, queries: tl.tensor, scale_ptr: tl.tensor) -> tl.tensor:
    """Times the cache's scale if the queries are fp8. With others, each tile is scaled on load."""
    if queries.dtype.is_fp8():
        value = value * tl.load(scale_ptr)
    return value
