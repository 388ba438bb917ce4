"""The other tests' quicker interpreter computes what Triton's own does."""

import pytest
import torch

import backpatch_kernels
from tests.kernels.calls import KERNELS, valid_arguments
from tests.kernels.cases import make_batch
from tests.kernels.reference import assert_same_bits

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU needs no interpreter")


@pytest.fixture(scope="module")
def quick_interpreter():
    """Not here."""


@pytest.mark.parametrize("backend", ["triton"], indirect=True)
def test_it_changes_no_bit(backend, monkeypatch):
    from tests.kernels.interpreter import speed_up

    calls = {getattr(backpatch_kernels, name): valid_arguments(name) for name in KERNELS}
    calls[make_batch([300], kv_heads=1).run] = {}  # In bfloat16, and cut into parts.
    expected = [call(**arguments, backend=backend) for call, arguments in calls.items()]
    speed_up(monkeypatch)
    for (call, arguments), state in zip(calls.items(), expected):
        assert_same_bits(call(**arguments, backend=backend), state)
