"""The KV cache's interleave for the block tables that vLLM 0.11.1 to 0.25.1 builds anew."""

from __future__ import annotations

from collections.abc import Iterable

from .announce import announce_fixes


def checked_interleave(interleave: int, ranks: int, kernel_block_sizes: Iterable[int]) -> int:
    """These releases deal out each kernel block alone, so no run of tokens may cross one."""
    announce_fixes()
    for block_size in kernel_block_sizes:
        if ranks > 1 and block_size % interleave:
            raise ValueError(
                f"With decode context parallelism, the KV cache's interleave size must divide the "
                f"attention kernel's block size, {block_size}, but it is {interleave}."
            )
    return interleave
