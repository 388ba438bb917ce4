"""Sparse MLA: each token is a request whose keys are the slots that it lists."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from ..mla_rows import expect_aligned
from ..repeats import Operands
from .launch import Launch


def sparse(
    q: Tensor,
    kv_cache: Tensor,
    slots: Tensor,
    scale: float,
    plan_fields: list[int] | None,
    with_peaks: bool,
    out: Tensor | None = None,
    keep: Callable[[Launch], None] | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    if kv_cache.dtype == torch.uint8:
        expect_aligned("kv_cache", kv_cache)
    operands = Operands(q, kv_cache.unsqueeze(2), None, slots, out)
    launch = Launch(operands, scale, plan_fields, with_peaks=with_peaks)
    out, lse, peaks = launch(operands)
    if keep is not None:
        keep(launch)
    return out, lse, lse.new_empty(0) if peaks is None else peaks
