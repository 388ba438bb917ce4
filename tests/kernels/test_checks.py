"""Bad arguments raise an error that names the argument, what was expected and what came."""

import re

import pytest
import torch

import backpatch_kernels
from tests.kernels.calls import KERNELS, valid_arguments
from tests.kernels.cases import ints


def tensor_names(kernel):
    return [name for name, value in valid_arguments(kernel).items() if torch.is_tensor(value)]


def call(kernel, backend, name, change):
    arguments = {**valid_arguments(kernel), "backend": backend}
    arguments[name] = change(arguments[name]) if callable(change) else change
    return getattr(backpatch_kernels, kernel)(**arguments)


@pytest.mark.parametrize("kernel", KERNELS)
def test_every_tensor_is_checked(backend, kernel):
    for position, name in enumerate(tensor_names(kernel)):
        with pytest.raises(ValueError, match=rf"^{name}: expected shape \[.+\], got \[1, "):
            call(kernel, backend, name, lambda tensor: tensor[None])
        with pytest.raises(ValueError, match=f"^{name}: expected dtype .+, got torch.float64"):
            call(kernel, backend, name, torch.Tensor.double)
        with pytest.raises(TypeError, match=f"^{name}: expected a tensor, got list"):
            call(kernel, backend, name, torch.Tensor.tolist)
        if position > 0:
            with pytest.raises(ValueError, match=f"^{name}: expected device .+, got meta"):
                call(kernel, backend, name, lambda tensor: tensor.to("meta"))


def shorter(axis):
    return lambda tensor: tensor.narrow(axis, 0, tensor.shape[axis] - 1)


def misaligned(cache):
    return cache.new_zeros((3, 4, 657), dtype=torch.uint8)[..., 1:]


@pytest.mark.parametrize(
    ("kernel", "name", "change", "message"),
    [
        ("paged_attention", "q", shorter(1), "kv_heads to divide the 3 heads of q, got 2"),
        ("paged_attention", "q", lambda q: q[:, :0], "q: expected no empty axis"),
        ("paged_attention", "k_cache", shorter(3), "dim=16], got [3, 4, 2, 15]"),
        ("paged_attention", "v_cache", shorter(1), "v_cache: expected shape [pages=3, page=4,"),
        ("paged_attention", "v_cache", lambda v: v[..., :0], "expected no empty axis"),
        ("paged_attention", "v_cache", torch.Tensor.bfloat16, "float16, got torch.bfloat16"),
        ("paged_attention", "window", 0, "window: expected at least 1, got 0"),
        ("paged_attention", "query_starts", None, "seq_lens: expected shape [batch=3], got [2]"),
        ("paged_attention", "query_starts", shorter(0), "[offsets=3], got [2]"),
        ("paged_attention", "block_table", shorter(0), "[batch=2, columns], got [1, 2]"),
        ("paged_mla", "q", shorter(2), "q: expected shape [tokens, heads, dim=576]"),
        ("paged_mla", "backend", "cuda", "expected 'auto', 'torch' or 'triton', got 'cuda'"),
        ("sparse_mla", "slots", shorter(0), "slots: expected shape [tokens=3, k], got [2, 5]"),
        ("sparse_mla", "kv_cache", torch.Tensor.byte, "row=656], got [3, 4, 576]"),
        ("sparse_mla", "kv_cache", misaligned, "kv_cache: expected rows of adjacent bytes"),
        ("dcp_filter", "rank", 2, "rank: expected 0 to 1, got 2"),
        ("dcp_filter", "interleave", 0, "interleave: expected at least 1, got 0"),
        ("merge_states", "lses", shorter(0), "[parts=2, tokens=3, heads=4], got [1, 3, 4]"),
    ],
)
def test_arguments_must_agree(backend, kernel, name, change, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        call(kernel, backend, name, change)


@pytest.mark.parametrize("starts", [[1, 2, 3], [0, 3, 2], [0, 1, 4]])
def test_torch_checks_the_query_offsets(starts):
    with pytest.raises(ValueError, match=re.escape(f"rise from 0 to at most 3, got {starts}")):
        call("paged_mla", "torch", "query_starts", ints(starts))


def test_a_window_needs_causal_attention():
    with pytest.raises(ValueError, match="window: expected None unless causal is set, got 4"):
        backpatch_kernels.paged_attention(
            **valid_arguments("paged_attention"), causal=False, window=4
        )


def test_triton_refuses_float32():
    q, cache = torch.zeros(1, 1, 576), torch.zeros(1, 1, 576)
    with pytest.raises(
        ValueError, match=r"q: expected dtype .* Triton back end, got torch\.float32"
    ):
        backpatch_kernels.sparse_mla(q, cache, ints([[0]]), scale=1, backend="triton")


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"splits": 0}, ValueError, "splits: expected at least 1, got 0"),
        ({"tokens": 1.5}, TypeError, "tokens: expected an integer, got float"),
    ],
)
def test_plans_check_their_numbers(change, error, message):
    with pytest.raises(error, match=message):
        backpatch_kernels.plan_splits(**{"tokens": 1, "heads": 1, "value_dim": 1, **change})
