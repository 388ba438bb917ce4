"""Split-KV plans: the one value that both sizes a workspace and shapes the launch that fills it."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from .checks import expect_at_least

# Below this many keys, a split costs more to merge than it saves.
MIN_SPLIT_KEYS = 128
MAX_SPLITS = 64
INVARIANT_SPLITS = 8

_ROWS_PER_PROGRAM = 32
_PROGRAMS_PER_PROCESSOR = 2


@dataclass(frozen=True)
class SplitPlan:
    """Attention for up to ``tokens`` query tokens, with each context cut into ``splits`` parts.

    The kernels place the cuts from each request's own length, on the device. So a plan fits
    contexts of any length, and no tensor's contents can make a launch outgrow its workspace.
    """

    tokens: int
    heads: int
    value_dim: int
    splits: int
    batch_invariant: bool = False

    def __post_init__(self) -> None:
        expect_at_least(0, tokens=self.tokens)
        expect_at_least(1, heads=self.heads, value_dim=self.value_dim, splits=self.splits)

    @property
    def workspace_bytes(self) -> int:
        """What a launch allocates beside its result. One split writes the result directly."""
        if self.splits == 1:
            return 0
        return 4 * self.splits * self.tokens * self.heads * (self.value_dim + 1)

    def workspace(self, device: torch.device | str) -> tuple[Tensor, Tensor]:
        """Uninitialised float32 ``(outs, lses)`` for every split, as ``merge_states`` takes."""
        rows = (self.splits, self.tokens, self.heads)
        outs = torch.empty((*rows, self.value_dim), dtype=torch.float32, device=device)
        return outs, outs.new_empty(rows)

    def check(self, *, tokens: int, heads: int, value_dim: int) -> None:
        """Raise unless a batch of this shape fits."""
        if tokens > self.tokens or heads != self.heads or value_dim != self.value_dim:
            raise ValueError(
                f"plan: expected at most {self.tokens} tokens with {self.heads} heads and "
                f"value_dim {self.value_dim}, got {tokens} tokens with {heads} heads and "
                f"value_dim {value_dim}; call plan_splits for this batch"
            )


def plan_splits(
    *,
    tokens: int,
    heads: int,
    value_dim: int,
    kv_heads: int = 1,
    batch: int | None = None,
    context_hint: int | None = None,
    splits: int | None = None,
    batch_invariant: bool = False,
    processors: int | None = None,
) -> SplitPlan:
    """Plan attention for batches of up to ``tokens`` query tokens.

    Args:
        tokens: The most query tokens that a batch will have.
        heads: Query heads.
        value_dim: The width of an output row: 512 for MLA.
        kv_heads: Heads in the cache: 1 for MLA.
        batch: The requests expected, if they have more than one token each. It is no limit.
        context_hint: The longest context expected. It avoids needless splits, and is no limit.
        splits: Use exactly this many.
        batch_invariant: Let nothing about the batch or the device choose the splits or the tile
            shape, so that a request gets the same bits whatever it is batched with.
        processors: The multiprocessors to keep busy. By default, those of the current GPU.
    """
    expect_at_least(0, tokens=tokens, batch=batch, context_hint=context_hint)
    expect_at_least(1, heads=heads, kv_heads=kv_heads, processors=processors)
    if splits is None and batch_invariant:
        splits = INVARIANT_SPLITS
    if splits is None:
        processors = processors or count_processors(None)
        requests = tokens if batch is None else batch
        programs = max(1, requests * kv_heads, tokens * heads // _ROWS_PER_PROGRAM)
        splits = min(MAX_SPLITS, _PROGRAMS_PER_PROCESSOR * processors // programs)
        if context_hint is not None:
            splits = min(splits, context_hint // MIN_SPLIT_KEYS)
        splits = max(1, splits)
    return SplitPlan(tokens, heads, value_dim, splits, batch_invariant)


def count_processors(device: torch.device | None) -> int:
    """The multiprocessors of a GPU (the current one for ``None``), or 1 without one."""
    on_gpu = torch.cuda.is_available() if device is None else device.type == "cuda"
    return int(torch.cuda.get_device_properties(device).multi_processor_count) if on_gpu else 1
