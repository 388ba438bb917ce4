import math
from functools import partial

import pytest
import torch

from backpatch_kernels import lse

INF, LN2 = math.inf, math.log(2)
OURS = [[LN2, -INF], [2 * LN2, 3 * LN2], [4 * LN2, 5 * LN2], [0.0, -LN2]]
BASE2 = [[1.0, -INF], [2, 3], [4, 5], [0, -1]]


def in_nats(rows):
    return torch.tensor(rows) * LN2


BY_REQUEST = in_nats([[[1, 2], [INF, 3]], [[4, 0], [5, -1]]])
CONVENTIONS = {
    "FlashAttention 2": (
        lse.to_flash_attention,
        lse.from_flash_attention,
        in_nats([[1, 2, 4, 0], [INF, 3, 5, -1]]),
    ),
    "FlashAttention 3": (
        partial(lse.to_flash_attention, version=3),
        lse.from_flash_attention,
        in_nats([[1, 2, 4, 0], [-INF, 3, 5, -1]]),
    ),
    "FlashAttention, batched": (
        partial(lse.to_flash_attention, batch=2),
        lse.from_flash_attention,
        BY_REQUEST,
    ),
    "FlashMLA decode": (
        partial(lse.to_flashmla_decode, batch=2),
        lse.from_flashmla_decode,
        BY_REQUEST,
    ),
    "FlashMLA prefill": (
        lse.to_flashmla_prefill,
        lse.from_flashmla_prefill,
        in_nats([[1, INF], [2, 3], [4, 5], [0, -1]]),
    ),
    "FlashMLA prefill, base 2": (
        partial(lse.to_flashmla_prefill, base2=True),
        partial(lse.from_flashmla_prefill, base2=True),
        torch.tensor(BASE2),
    ),
    "FlashInfer": (lse.to_flashinfer, lse.from_flashinfer, torch.tensor(BASE2)),
}


@pytest.mark.parametrize("name", CONVENTIONS)
def test_base_layout_and_empty_rows(name):
    to_theirs, from_theirs, theirs = CONVENTIONS[name]
    ours = torch.tensor(OURS)
    for converted, expected in ((to_theirs(ours), theirs), (from_theirs(theirs), ours)):
        torch.testing.assert_close(converted, expected)
        assert converted.is_contiguous()


def test_nan_stays_nan():
    assert lse.from_flashinfer(torch.tensor([[math.nan]])).isnan().all()


def test_a_batch_that_does_not_divide_the_tokens_raises():
    with pytest.raises(ValueError, match="batch: expected a divisor of the 4 tokens of lse, got 3"):
        lse.to_flashmla_decode(torch.tensor(OURS), batch=3)
