"""How FlashAttention 3 splits a ragged batch on an H100, for the head sizes that the probes use.

Modelled on hopper/{flash_api.cpp,heuristics.h,flash_prepare_scheduler.cu} of
vllm-project/flash-attention at 5714f9d. Its scheduler and its kernel each run this on their own
arguments, and nothing makes the two agree.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import ceil

_SMS = 132
_MOST_SPLITS = 128


@dataclass(frozen=True)
class Problem:
    """What one native call knows of its batch."""

    query_lens: list[int]
    kv_lens: list[int]
    max_query_len: int
    max_kv_len: int
    heads: int
    kv_heads: int
    value_dim: int
    window: int | None  # How many earlier keys a query sees.

    @property
    def tile(self) -> tuple[int, int]:
        """Query rows and keys in one block of work."""
        if self.value_dim == 512:
            return 64, 64
        return 64 if self._rows(self.max_query_len) <= 64 else 128, 128

    def split_limit(self, num_splits: int) -> int:
        """The scheduler's bound on a request's splits, and the size of the kernel's workspace."""
        return num_splits if num_splits > 0 else self._heuristic()

    def plan(self, num_splits: int) -> list[int]:
        """Split each request so that no SM gets much more than an even share of the blocks."""
        key_blocks = [ceil(length / self.tile[1]) for length in self.kv_lens]
        work = sum(self._query_blocks(n) * keys for n, keys in zip(self.query_lens, key_blocks))
        share = max(ceil(1.1 * work * self.kv_heads / _SMS), 1)
        limit = self.split_limit(num_splits)
        return [max(min(ceil(keys / share), limit), 1) for keys in key_blocks]

    def _rows(self, tokens: int) -> int:
        return tokens * self.heads // self.kv_heads

    def _query_blocks(self, tokens: int) -> int:
        return ceil(self._rows(tokens) / self.tile[0])

    def _heuristic(self) -> int:
        """The fewest splits that nearly fill the SMs, for one request of the largest sizes."""
        keys = self.max_kv_len
        if self.window is not None:
            keys = min(keys, self.window + 1 + self.tile[0])
        key_blocks = ceil(keys / self.tile[1])
        blocks = self.kv_heads * self._query_blocks(self.max_query_len)
        if blocks >= 0.8 * _SMS or key_blocks <= 4:
            return 1
        waves = {n: blocks * n / _SMS for n in range(1, min(_MOST_SPLITS, key_blocks) + 1)}
        filled = {n: wave / ceil(wave) for n, wave in waves.items()}
        return min(n for n in filled if filled[n] >= 0.85 * max(filled.values()))
