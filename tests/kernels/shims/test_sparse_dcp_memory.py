from types import SimpleNamespace
from unittest import mock

import pytest
import torch

from backpatch_kernels.shims.sparse_dcp_memory import Footprint, claim


@pytest.mark.parametrize(
    ("footprint", "gibibytes"),
    [
        (Footprint(16, 8, "ag_rs"), 3.5),
        (Footprint(16, 8, "a2a"), 4.4),
        (Footprint(16, 8, "ag_rs", fp8_call_tokens=8192), 6.3),
        (Footprint(16, 8, "ag_rs", fp8_call_tokens=4096), 4.8),
        (Footprint(16, 4, "ag_rs", fp8_call_tokens=8192, fp8_splits=False), 1.9),
        (Footprint(16, 2, "ag_rs"), 1.7),
        (Footprint(16, 2, "ag_rs", head_multiple=1), 1.2),
        (Footprint(16, 2, "ag_rs", head_multiple=128), 2.8),
        (Footprint(48, 2, "ag_rs", separate_prefill=True), 4.9),
        (Footprint(16, 1, "ag_rs"), 0),
    ],
)
def test_the_peak_for_8192_tokens(footprint, gibibytes):
    assert round(footprint.peak_bytes(8192) / 2**30, 1) == gibibytes


def test_only_a_sharded_sparse_back_end_allocates():
    rows, sharded = torch.zeros(3, 5), Footprint(8, 2, "ag_rs")
    with mock.patch.object(torch, "empty", wraps=torch.empty) as empty:
        claim(object(), rows)
        claim(SimpleNamespace(dcp_footprint=Footprint(8, 1, "ag_rs")), rows)
        claim(SimpleNamespace(dcp_footprint=sharded), rows)
    empty.assert_called_once_with(sharded.peak_bytes(3), dtype=torch.uint8, device=rows.device)


def test_queries_that_the_layer_holds_are_not_claimed_again():
    impl = SimpleNamespace(dcp_footprint=Footprint(8, 2, "ag_rs"))
    with mock.patch.object(torch, "empty") as empty:
        claim(impl, torch.zeros(3))
        claim(impl, torch.zeros(3), absorbed=True)
    whole, rest = (made.args[0] for made in empty.call_args_list)
    assert whole - rest == pytest.approx(3 * 8 * 512 * 2, rel=0.01)
