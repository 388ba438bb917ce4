from types import SimpleNamespace
from unittest import mock

import pytest
import torch

from backpatch_kernels.shims.sparse_dcp_memory import Footprint, claim


@pytest.mark.parametrize(
    ("footprint", "gibibytes"),
    [
        (Footprint(16, 8), 4.4),
        (Footprint(16, 8, fp8_call_tokens=8192), 7.4),
        (Footprint(16, 8, fp8_call_tokens=1024), 4.4),
        (Footprint(16, 1), 0),
    ],
)
def test_the_peak_for_8192_tokens(footprint, gibibytes):
    assert round(footprint.peak_bytes(8192) / 2**30, 1) == gibibytes


def test_only_a_sharded_sparse_back_end_allocates():
    rows, sharded = torch.zeros(3, 5), Footprint(8, 2)
    with mock.patch.object(torch, "empty", wraps=torch.empty) as empty:
        claim(object(), rows)
        claim(SimpleNamespace(dcp_footprint=Footprint(8, 1)), rows)
        claim(SimpleNamespace(dcp_footprint=sharded), rows)
    empty.assert_called_once_with(sharded.peak_bytes(3), dtype=torch.uint8, device=rows.device)
