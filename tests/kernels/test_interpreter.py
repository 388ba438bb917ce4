"""The other tests' quicker interpreter computes what Triton's own does."""

from functools import partial
from importlib import import_module
from itertools import product

import pytest
import torch
import triton
import triton.language as tl

import backpatch_kernels
from tests.kernels.calls import KERNELS, valid_arguments
from tests.kernels.cases import make_batch
from tests.kernels.reference import assert_same_bits

pytestmark = [
    pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU needs no interpreter"),
    pytest.mark.parametrize("backend", ["triton"], indirect=True),
]


@pytest.fixture(scope="module")
def quick_interpreter():
    """Not here."""


def assert_unchanged(calls, monkeypatch):
    expected = [call() for call in calls]
    import_module("tests.kernels.interpreter").speed_up(monkeypatch)
    for call, tensors in zip(calls, expected):
        assert_same_bits(call(), tensors)


def test_each_kernel_gives_the_same_bits(backend, monkeypatch):
    calls = [
        partial(getattr(backpatch_kernels, name), **valid_arguments(name), backend=backend)
        for name in KERNELS
    ]
    cut_into_parts = make_batch([300], kv_heads=1)
    assert_unchanged([*calls, partial(cut_into_parts.run, backend)], monkeypatch)


def test_mixed_operands_round_and_wrap_as_before(backend, monkeypatch):
    @triton.jit
    def products(left, right, out):
        rows, columns = tl.arange(0, 4)[:, None], tl.arange(0, 4)
        tl.store(out + rows * 4 + columns, tl.load(left + rows) * tl.load(right + columns) * 3)

    def multiply(*dtypes):
        out = torch.zeros(4, 4, dtype=torch.float64)
        products[(1,)](*(torch.tensor([1, 7, 101, 127], dtype=dtype) for dtype in dtypes), out)
        return [out]

    dtypes = [torch.int8, torch.uint8, torch.int32, torch.int64, torch.float16, torch.float32]
    assert_unchanged([partial(multiply, *pair) for pair in product(dtypes, dtypes)], monkeypatch)
