"""The one split count that FlashAttention's scheduler and its kernels must share for a batch.

The scheduler splits each request's KV range at most ``num_splits`` ways. The kernel sizes its
workspace from its own ``num_splits`` and then follows the plan without a bounds check.
"""

from __future__ import annotations

HEURISTIC = 0
"""Lets FlashAttention choose. Scheduler and kernel choose alike when both are given this."""


def split_count(
    tokens: int, *, cap: int, capture_size: int | None, batch_invariant: bool = False
) -> int:
    """Return the ``num_splits`` for a batch's plan and for every kernel call that uses it.

    ``capture_size`` is the most tokens that a full CUDA graph holds, or None without full graphs.
    A graph replays the workspace that it was captured with, so a batch that fits one gets the
    fixed ``cap``. A larger batch does not, as the workspace grows with splits times tokens.
    """
    if batch_invariant:
        return 1
    if capture_size is not None and tokens <= capture_size:
        return cap
    return HEURISTIC
