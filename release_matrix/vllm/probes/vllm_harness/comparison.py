"""The two comparisons that end a probe."""

from __future__ import annotations

import torch
from torch import Tensor


def expect_close(what: str, actual: Tensor, expected: Tensor, tolerance: float = 0.005) -> None:
    """Allow each row, such as one head of one token, this relative error."""
    actual, expected = actual.float().cpu(), expected.float()
    assert actual.shape == expected.shape, f"{what} is {actual.shape}, not {expected.shape}"
    assert not actual.isnan().any(), f"{what} has NaN"
    error = ((actual - expected).norm(dim=-1) / expected.norm(dim=-1).clamp(min=1e-30)).max()
    assert error <= tolerance, f"{what} is {error:.1%} off the shared kernels'"


def expect_stock_bits(built: Tensor, stock: Tensor) -> None:
    assert torch.equal(built, stock), "where the bug cannot occur, the build departs from stock"
