"""Sparse MLA, on the 16-bit cache and the packed one."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from backpatch_kernels import pack_fp8_rows, plan_splits, sparse_mla, unpack_fp8_rows
from backpatch_kernels.torch_backend import attention as torch_attention
from tests.kernels import reference
from tests.kernels.cases import GARBAGE, at_far_end, between_layers, ints, reordered, seeded

SCALE = 0.06
both_caches = pytest.mark.parametrize("packed", [False, True], ids=["16-bit", "fp8"])


def make_inputs(slots, packed, *, heads=4, page=8, pages=40, dtype=torch.bfloat16):
    """Every byte of a slot that no token lists is 0xFF: NaN in each of the formats."""
    rows = torch.randn(pages * page, 576) * torch.rand(pages * page, 1).add(0.5)
    rows = pack_fp8_rows(rows) if packed else rows.to(dtype)
    rows.view(torch.uint8)[~torch.isin(torch.arange(len(rows)), slots)] = 0xFF
    return torch.randn(len(slots), heads, 576).to(dtype), rows.view(pages, page, -1)


def check(q, cache, slots, backend, splits=None):
    plan = splits and plan_splits(tokens=len(q), heads=q.shape[1], value_dim=512, splits=splits)
    state = sparse_mla(q, cache, slots, scale=SCALE, plan=plan, backend=backend)
    rows = unpack_fp8_rows(cache, q.dtype) if cache.dtype == torch.uint8 else cache
    reference.assert_matches(state, reference.sparse(q, rows, slots, SCALE), q.dtype)
    return state


@both_caches
@seeded(6)
@given(
    tokens=st.integers(1, 2),
    k=st.sampled_from([1, 17, 64, 150]),
    heads=st.sampled_from([1, 16, 40]),
    page=st.sampled_from([1, 3, 64]),
    dtype=st.sampled_from([torch.float16, torch.bfloat16]),
    splits=st.sampled_from([None, 1, 3]),
)
def test_matches_float64(backend, packed, tokens, k, heads, page, dtype, splits):
    slots = torch.randint(-5, 45 * page, (tokens, k), dtype=torch.int32)
    q, cache = make_inputs(slots, packed, heads=heads, page=page, dtype=dtype)
    check(q, cache, slots, backend, splits)


@both_caches
def test_float32_over_several_chunks_on_torch(packed, monkeypatch):
    monkeypatch.setattr(torch_attention, "CHUNK_KEYS", 24)
    monkeypatch.setattr(torch_attention, "BLOCK_ROWS", 2)
    slots = torch.randint(-50, 320, (5, 100))
    check(*make_inputs(slots, packed, dtype=torch.float32), slots, "torch")


@both_caches
def test_invalid_indices_never_read_slot_0(backend, packed):
    slots = ints([[9, -1, 30, 320, GARBAGE, -GARBAGE, 319]])
    q, cache = make_inputs(slots, packed)
    with_nan = check(q, cache, slots, backend)
    raw = cache.view(torch.uint8)
    raw[(raw == 0xFF).all(2)] = 0
    reference.assert_same_bits(check(q, cache, slots, backend), with_nan)


@both_caches
@pytest.mark.parametrize("leading", [16, 140])
def test_a_row_that_starts_with_invalid_indices(backend, packed, leading):
    slots = ints([[-1] * leading + [5, 70, 71]])
    check(*make_inputs(slots, packed), slots, backend, splits=2)


@both_caches
def test_a_late_logit_whose_weight_would_overflow_float16(backend, packed):
    slots = torch.arange(130)[None]
    q, cache = make_inputs(slots, packed, heads=24, dtype=torch.float16)
    late = torch.randn(576)
    late[-8:] = q[..., -8:] = 7  # Worth 23 in each head's logit.
    cache[16, 1] = pack_fp8_rows(late) if packed else late
    check(q, cache, slots, backend, splits=1)


@pytest.mark.parametrize("splits", [None, 2])
def test_rows_that_end_in_a_long_run_of_invalid_indices(backend, splits):
    slots = torch.full((2, 2100), -1)
    slots[0, :33] = torch.arange(33)
    _, lse = check(*make_inputs(slots, False), slots, backend, splits)
    assert (lse[1] == -math.inf).all()


@both_caches
def test_no_tokens_no_slots_and_no_cache(backend, packed):
    slots = ints([[3, 4]])
    q, cache = make_inputs(slots, packed)
    check(q, cache, slots[:, :0], backend)
    check(q, cache[:0], slots, backend)
    out, lse = sparse_mla(q[:0], cache, slots[:0], scale=SCALE, backend=backend)
    assert (out.shape, lse.shape) == ((0, 4, 512), (0, 4))


@both_caches
def test_offsets_past_2_to_the_31(backend, packed):
    slots = ints([[3, 200, 319]])
    q, cache = make_inputs(slots, packed)
    large, first = at_far_end(cache)
    far = sparse_mla(q, large, slots + first * 8, scale=SCALE, backend=backend)
    reference.assert_same_bits(far, check(q, cache, slots, backend))


@both_caches
@pytest.mark.parametrize("layout", [between_layers, reordered(1, 0, 2)])
def test_strided_inputs(backend, packed, layout):
    slots = torch.randint(320, (20, 2)).T
    q, cache = make_inputs(slots, packed)
    check(reordered(1, 0, 2)(q), layout(cache), slots, backend)


def one_row_of(codes, backend):
    """Attention over one slot returns its values, which shows how each byte was decoded."""
    cache = pack_fp8_rows(torch.full((1, 1, 576), 448.0))
    cache[0, 0, :512] = codes
    q = torch.zeros(1, 1, 576, dtype=torch.bfloat16)
    return sparse_mla(q, cache, ints([[0]]), scale=1, backend=backend)[0][0, 0]


@pytest.mark.parametrize("by_shifts", [False, True])
def test_every_fp8_value_is_decoded_exactly(backend, by_shifts, change_choice):
    if by_shifts or not torch.cuda.is_available():
        change_choice("target", "has_native_fp8", lambda: not by_shifts)
    codes = torch.arange(512).to(torch.uint8)
    codes[codes & 0x7F == 0x7F] = 0
    assert torch.equal(one_row_of(codes, backend), codes.view(torch.float8_e4m3fn).bfloat16())


@pytest.mark.filterwarnings("ignore:All-NaN")  # From the interpreter's numpy.
@pytest.mark.parametrize("code", [0x7F, 0xFF])
def test_fp8_nan_in_a_listed_slot_is_not_hidden(backend, code):
    assert one_row_of(code, backend).isnan().all()
