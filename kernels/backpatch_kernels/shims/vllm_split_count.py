"""The split count for the FlashAttention metadata builders of vLLM 0.9.2 to 0.11.0."""

from __future__ import annotations

from typing import Protocol

from ..split_count import split_count


class Builder(Protocol):
    """What the plain and the MLA builder have in common."""

    use_full_cuda_graph: bool
    max_num_splits: int
    max_cudagraph_size: int  # Set only for FlashAttention 3 with full graphs.


def batch_split_count(builder: Builder, tokens: int, *, planned: bool) -> int:
    """Return the count for one batch. For MLA, ``tokens`` counts the decode tokens only.

    ``planned`` says whether the builder calls the scheduler for this batch. It does not under
    FlashAttention 2, for mixed sliding windows or in a fast build. Then the kernel has no plan
    to disagree with, and chooses for itself as it does in stock.
    """
    in_graphs = planned and builder.use_full_cuda_graph
    capture_size = builder.max_cudagraph_size if in_graphs else None
    return split_count(tokens, cap=builder.max_num_splits, capture_size=capture_size)
