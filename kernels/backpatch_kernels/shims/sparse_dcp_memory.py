"""Shows vLLM's start-up profile what sparse FlashMLA allocates under DCP, in 0.25 and later.

The profile skips attention, and gives the KV cache all memory that it did not see in use. Under
decode context parallelism (DCP) a prefill's queries and outputs have the whole group's heads.
The profile keeps only its peak, so the cache loses no more than a step would overshoot it by.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch

# Bytes for each token and head.
_QUERY = 576 * 2
_OUTPUT = 512 * 2 + 8  # with its LSE and largest score
_SPLIT_OUTPUTS = 2 * 513 * 4  # The fp8 decode kernel has two float32 splits for a long batch.


@dataclass(frozen=True)
class Footprint:
    heads: int  # on each rank
    ranks: int
    comm_backend: str
    fp8_call_tokens: int = 0  # The most tokens in one call, if prefills use the fp8 decode kernel.
    fp8_splits: bool = True  # Only 0.29.0's FlashMLA gives so long a call no scratch for splits.
    head_multiple: int = 64  # what the bf16 kernel's heads are padded to
    separate_prefill: bool = False  # Prefills and decodes are copied into one output.

    def peak_bytes(self, tokens: int) -> int:
        if self.ranks == 1:
            return 0
        gathered = self.heads * self.ranks
        # The all-gather holds its input, and a buffer that it copies to put the heads together.
        gather = (self.heads + gathered) * _QUERY
        if self.comm_backend == "a2a":
            merge = (3 * gathered + self.heads) * _OUTPUT
        else:
            merge = (2 * gathered + 2 * self.heads) * _OUTPUT
        queries = self.heads * _OUTPUT + gathered * _QUERY
        return tokens * queries + max(tokens * gather, self._kernel_bytes(tokens), tokens * merge)

    def _kernel_bytes(self, tokens: int) -> int:
        gathered = self.heads * self.ranks
        padded = gathered + -gathered % (64 if self.fp8_call_tokens else self.head_multiple)
        call = padded * (_OUTPUT + (_QUERY if padded > gathered else 0))
        copy = tokens * gathered * _OUTPUT
        if self.fp8_call_tokens:
            splits = padded * _SPLIT_OUTPUTS if self.fp8_splits else 0
            calls = min(tokens, self.fp8_call_tokens) * (call + splits)
            return calls + (copy if tokens > self.fp8_call_tokens else 0)
        # Dropping the padding copies the output.
        return tokens * call + copy * ((padded > gathered) + self.separate_prefill)


def claim(impl: object, rows: torch.Tensor, *, absorbed: bool = False) -> None:
    """Allocate and free the peak for a batch of these rows, if the back end has a footprint.

    With `absorbed`, the layer already holds its own heads' queries in the latent space.
    """
    footprint = getattr(impl, "dcp_footprint", None)
    if footprint and (size := footprint.peak_bytes(len(rows))):
        held = len(rows) * footprint.heads * _OUTPUT if absorbed else 0
        torch.empty(size - held, dtype=torch.uint8, device=rows.device)
