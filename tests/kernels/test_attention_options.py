"""What an engine asks for: out, softcap, sinks, fp8 caches and other kernels' spellings."""

import math

import pytest
import torch

import backpatch_kernels
from backpatch_kernels import paged_attention
from tests.kernels import reference
from tests.kernels.calls import valid_arguments
from tests.kernels.cases import ints, make_batch
from tests.kernels.reference import assert_matches, assert_same_bits

FP8 = torch.float8_e4m3fn
every_attention = pytest.mark.parametrize("kernel", ["paged_attention", "paged_mla", "sparse_mla"])
every_schedule = pytest.mark.parametrize("splits", [None, 2])


def call(kernel, backend, arguments, **changes):
    return getattr(backpatch_kernels, kernel)(**{**arguments, **changes}, backend=backend)


@every_schedule
@pytest.mark.parametrize("layout", ["rows apart", "columns apart"])
def test_a_strided_out_is_filled_and_nothing_around_it(backend, layout, splits):
    batch = make_batch([700, 0, 5], [2, 1, 3])
    whole = torch.full((6, 4, 64), 7.0, dtype=batch.q.dtype)
    out, around = (
        whole.chunk(2, 2) if layout == "rows apart" else (whole[..., ::2], whole[..., 1::2])
    )
    given, lse = batch.run(backend, out=out, plan=batch.plan(splits=splits))
    assert given is out
    assert_matches((out.contiguous(), lse), batch.exact(), batch.q.dtype)
    assert (around == 7).all()


@every_attention
def test_out_may_be_the_queries_themselves(backend, kernel):
    arguments = valid_arguments(kernel)
    expected = call(kernel, backend, arguments)
    out = arguments["q"][..., : expected[0].shape[2]]
    assert_same_bits(call(kernel, backend, arguments, out=out), expected)


@every_schedule
@pytest.mark.parametrize("softcap", [0.5, 30.0, 1e6])
def test_softcap(backend, softcap, splits):
    batch = make_batch([400, 3], [2, 3])
    batch.replace(q=batch.q * 4).check(backend, softcap=softcap, plan=batch.plan(splits=splits))


def test_softcap_is_finite_for_any_score(backend):
    batch = make_batch([400, 3], [2, 3])
    _, lse = batch.replace(q=batch.q * 1e30).check(backend, softcap=30.0)
    assert 30 < lse.max() < 37


@every_schedule
def test_a_sink_counts_once_however_a_context_is_cut(backend, splits):
    batch = make_batch([900, 0, 2], [2, 1, 2])
    sinks = torch.tensor([-math.inf, 0.0, 7.0, 200.0])
    _, lse = batch.check(backend, sinks=sinks, plan=batch.plan(splits=splits))
    torch.testing.assert_close(lse[2], sinks)


@every_schedule
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_an_fp8_cache_with_scales(backend, dtype, splits):
    batch = make_batch([400, 0, 7], [2, 1, 3], dtype=dtype).with_caches(lambda c: (c * 8).to(FP8))
    scales = {"k_scale": torch.tensor(0.11), "v_scale": torch.tensor([0.07])}
    state = batch.run(backend, plan=batch.plan(splits=splits), **scales)
    wide = batch.replace(
        k_cache=batch.k_cache.double() * 0.11, v_cache=batch.v_cache.double() * 0.07
    )
    assert_matches(state, wide.exact(), dtype)


def test_small_weights_do_not_vanish_in_fp8(backend):
    """One key has most of the weight. Each other has under e4m3's least value, even times 256."""
    keys, values = torch.zeros(2, 16, 64, 1, 16)
    keys[0, 0, 0, 0] = 13
    values[:] = 448
    values[0, 0] = 0
    q = torch.eye(1, 16, dtype=torch.bfloat16)[None]
    table = torch.arange(16)[None]
    out, _ = paged_attention(
        q, keys.to(FP8), values.to(FP8), table, ints([1024]), scale=1, backend=backend
    )
    expected = 448 * 1023 / (1023 + math.exp(13))
    torch.testing.assert_close(out.float(), torch.full((1, 1, 16), expected), rtol=0.01, atol=0)


@every_attention
def test_the_default_scale_is_that_of_the_head_size(backend, kernel):
    arguments = valid_arguments(kernel)
    expected = call(kernel, backend, arguments, scale=arguments["q"].shape[2] ** -0.5)
    assert_same_bits(call(kernel, backend, arguments, scale=None), expected)


@pytest.mark.parametrize("scale", [0.0, -0.3])
def test_a_scale_that_is_not_positive(backend, scale):
    batch = make_batch([150, 4], [3, 2])
    tensors = (batch.q, batch.k_cache, batch.v_cache, batch.block_table, batch.seq_lens)
    options = {"scale": scale, "query_starts": batch.query_starts, "causal": True}
    state = paged_attention(*tensors, **options, backend=backend)
    assert_matches(state, reference.paged(*tensors, **options), batch.q.dtype)


@pytest.mark.parametrize(
    ("spelling", "meaning"),
    [(-1, None), ((-1, -1), None), ([-1, 0], None), ((9, 0), 10), ((9, 5), 10), ((0, -1), 1)],
    ids=str,
)
def test_flash_attentions_windows_under_a_causal_mask(backend, spelling, meaning):
    batch = make_batch([40, 4], [3, 2])
    assert_same_bits(batch.run(backend, window=spelling), batch.run(backend, window=meaning))


@pytest.mark.parametrize("window", [(20, 3), (-1, 2), (150, -1), (0, 0)], ids=str)
def test_a_window_on_both_sides(backend, window):
    make_batch([300, 4, 0], [30, 9, 1]).check(backend, causal=False, window=window)


@pytest.mark.parametrize("kernel", ["paged_mla", "sparse_mla"])
def test_an_mla_cache_may_have_an_axis_of_heads(backend, kernel):
    arguments = valid_arguments(kernel)
    with_axis = call(kernel, backend, arguments, kv_cache=arguments["kv_cache"][:, :, None])
    assert_same_bits(with_axis, call(kernel, backend, arguments))


@pytest.mark.parametrize("kernel", ["paged_attention", "paged_mla", "sparse_mla", "merge_states"])
def test_autocast_and_inputs_that_require_grad_change_no_bit(backend, kernel):
    arguments = valid_arguments(kernel)
    expected = call(kernel, backend, arguments)
    tracked = {
        name: value.clone().requires_grad_() * 1
        for name, value in arguments.items()
        if torch.is_tensor(value) and value.is_floating_point()
    }
    with torch.autocast(expected[0].device.type, torch.bfloat16):
        state = call(kernel, backend, arguments, **tracked)
    assert not any(part.requires_grad for part in state)
    assert_same_bits(state, expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"softcap": -1.0}, "softcap: expected a finite number of at least 0, got -1.0"),
        ({"softcap": math.nan}, "softcap: expected a finite number"),
        ({"window": (3, 0, 1)}, r"window: expected a \(left, right\) pair"),
        ({"window": (-2, 0)}, "window: expected at least -1, got -2"),
        ({"sinks": torch.zeros(3)}, r"sinks: expected shape \[heads=4\]"),
        ({"k_scale": torch.tensor(2.0)}, "k_scale: expected None unless the cache is torch.float8"),
        ({"out": torch.zeros(3, 4, 8).half()}, r"out: expected shape .*dim=16\], got \[3, 4, 8\]"),
        ({"out": torch.zeros(3, 4, 16)}, "out: expected dtype torch.float16, got torch.float32"),
        ({"out": torch.zeros(16).half().expand(3, 4, 16)}, "out: expected no expanded axis"),
    ],
)
def test_bad_options_are_named(changes, message):
    with pytest.raises(ValueError, match=message):
        call("paged_attention", "torch", valid_arguments("paged_attention"), **changes)
