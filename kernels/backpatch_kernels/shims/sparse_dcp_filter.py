"""Turns top-k positions into this rank's cache slots, for sparse FlashMLA in vLLM 0.25 to 0.33.

The indexer picks positions in the whole sequence, but under decode context parallelism (DCP) a
rank's block table covers only its own shard. The release ships a Triton filter for that, which has
run on GPUs, so the patch passes it in. That filter knows paged caches and not the flat workspace
that fp8 prefills read, so each request gets whole pages of the workspace and a block table for it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from .announce import announce_fixes


def workspace_lengths(seq_lens: torch.Tensor, page_size: int, world_size: int) -> torch.Tensor:
    """The workspace rows that each prefill needs on one rank.

    Under DCP they are the pages that vLLM allocates for the request: the same on every rank, and
    at least one even where a rank owns no token, so no kernel is launched on an empty workspace.
    """
    if world_size == 1:
        return seq_lens
    span = page_size * world_size
    return (seq_lens + span - 1) // span * page_size


@dataclass(frozen=True)
class SlotConverter:
    """Takes the arguments of the release's `triton_convert_req_index_to_global_index`."""

    unsharded: Callable[..., Any]
    sharded: Callable[..., Any]
    world_size: int
    rank: int

    def __post_init__(self) -> None:
        announce_fixes()

    def __call__(
        self,
        request_ids: torch.Tensor,
        block_table: torch.Tensor,
        positions: torch.Tensor,
        *,
        interleave: int,
        **options: Any,
    ) -> Any:
        """Slots `[tokens, k]`, with -1 for other ranks' positions, and their counts if asked."""
        if self.world_size == 1:
            return self.unsharded(request_ids, block_table, positions, **options)

        page_size = options["BLOCK_SIZE"]
        if options.get("HAS_PREFILL_WORKSPACE"):
            request_ids, block_table = _page_the_workspace(
                request_ids,
                block_table,
                prefill_ids=options["prefill_workspace_request_ids"],
                first_pages=options["prefill_workspace_starts"] // page_size,
            )
        counted = options.get("return_valid_counts", False)
        return self.sharded(
            request_ids,
            block_table,
            positions,
            dcp_size=self.world_size,
            dcp_rank=self.rank,
            cp_kv_cache_interleave_size=interleave,
            BLOCK_SIZE=page_size,
            NUM_TOPK_TOKENS=options["NUM_TOPK_TOKENS"],
            return_valid_counts=counted,
            # A count becomes `topk_length`, and FlashMLA then reads only that many leading slots.
            compact_valid_to_front=counted,
            **{name: options[name] for name in options.keys() & {"BLOCK_STRIDE_ROWS"}},
        )


def _page_the_workspace(
    request_ids: torch.Tensor,
    block_table: torch.Tensor,
    *,
    prefill_ids: torch.Tensor,
    first_pages: torch.Tensor,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Give each prefill a new table row that lists its workspace pages. Decodes keep theirs."""
    rows, width = block_table.shape
    steps = torch.arange(width, dtype=block_table.dtype, device=block_table.device)
    return (
        torch.where(prefill_ids < 0, request_ids, prefill_ids + rows),
        torch.cat([block_table, first_pages[:, None] + steps]),
    )
