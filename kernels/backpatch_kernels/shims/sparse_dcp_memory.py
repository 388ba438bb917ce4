"""Shows vLLM's start-up profile what sparse FlashMLA allocates under DCP, in 0.25 and later.

The profile skips attention, and gives the KV cache all memory that it did not see in use. Under
decode context parallelism (DCP) a prefill's queries and outputs have the whole group's heads.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch

# Bytes for each token and head.
_QUERY = 576 * 2
_OUTPUT = 512 * 2 + 4  # with its LSE
_SPLIT_OUTPUTS = 2 * 513 * 4  # The fp8 decode kernel has two float32 splits for a long batch.


@dataclass(frozen=True)
class Footprint:
    heads: int  # on each rank
    ranks: int
    fp8_call_tokens: int = 0  # The most tokens in one call, if prefills use the fp8 decode kernel.

    def peak_bytes(self, tokens: int) -> int:
        if self.ranks == 1:
            return 0
        gathered = self.heads * self.ranks
        padded = 64 if gathered <= 64 else 128
        queries = (self.heads + gathered) * _QUERY + self.heads * _OUTPUT
        # A padded call copies its queries, and its output is copied to drop the padding.
        kernel = padded * (_OUTPUT + (_QUERY if padded > gathered else 0)) + gathered * _OUTPUT
        splits = min(tokens, self.fp8_call_tokens) * padded * _SPLIT_OUTPUTS
        merge = 3 * gathered * _OUTPUT  # the output, and what is sent and received
        return tokens * queries + max(tokens * kernel + splits, tokens * merge)


def claim(impl: object, rows: torch.Tensor) -> None:
    """Allocate and free the peak for a batch of these rows, if the back end has a footprint."""
    footprint = getattr(impl, "dcp_footprint", None)
    if footprint and (size := footprint.peak_bytes(len(rows))):
        torch.empty(size, dtype=torch.uint8, device=rows.device)
