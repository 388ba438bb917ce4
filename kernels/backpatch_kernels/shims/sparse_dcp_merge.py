"""Fits vLLM 0.28's cross-rank exchange, which expects only decodes, to sparse attention.

A sparse back end sends long prefills down the decode path too, so the exchange sees their rows.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch


def merged_requests(metadata: Any, rows: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The lengths and query offsets of the requests that make up the first `rows` tokens.

    The merge zeroes every row beyond the last offset, so the offsets must cover prefill rows.
    """
    requests = metadata.num_reqs if rows > metadata.num_decode_tokens else metadata.num_decodes
    # Only dense back ends have this field, with lengths that are local to the rank.
    decode = getattr(metadata, "decode", None)
    seq_lens = metadata.seq_lens[:requests] if decode is None else decode.seq_lens
    return seq_lens, metadata.query_start_loc[: requests + 1]


def with_fallback(
    direct: Callable[..., torch.Tensor], general: Callable[..., torch.Tensor], capacity: int
) -> Callable[..., torch.Tensor]:
    """Use the `direct` collective for up to `capacity` tokens, and the `general` one beyond.

    Every rank of a group has the same number of tokens, so they all choose alike.
    """

    def exchange(rows: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
        collective = direct if rows.shape[0] <= capacity else general
        return collective(rows, *args, **kwargs)

    return exchange
