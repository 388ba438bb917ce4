"""Checks at the back end's edges, for faults that the engine's output would not show."""

from __future__ import annotations

from importlib import import_module
from types import SimpleNamespace
from typing import Any

from torch import Tensor

BACKEND = "vllm.v1.attention.backends.mla.flashmla_sparse"
_GATHER = "cp_gather_and_upconvert_fp8_kv_cache"


def install() -> None:
    """They read values on the host, which a CUDA graph cannot capture."""
    backend: Any = import_module(BACKEND)
    gather, forward = getattr(backend.ops, _GATHER), backend.FlashMLASparseImpl.forward_mqa

    # The kernel checks no bounds, and what it gathers from beyond the table is never attended to.
    def checked_gather(cache: Tensor, rows: Tensor, table: Tensor, *rest: object) -> None:
        listed = table.numel() * cache.shape[1]
        assert len(rows) <= listed, (
            f"a gather of {len(rows)} rows overran a block table of {listed}"
        )
        gather(cache, rows, table, *rest)

    # vLLM's merges happen to read +inf as -inf, but their contract is the second.
    def checked_forward(*args: object) -> tuple[Tensor, Tensor]:
        out, lse = forward(*args)
        assert not lse.isposinf().any(), "a row with no keys has an LSE of +inf"
        return out, lse

    backend.ops = SimpleNamespace(**{**vars(backend.ops), _GATHER: checked_gather})
    backend.FlashMLASparseImpl.forward_mqa = checked_forward
