"""Dense attention, with grouped heads and with MLA."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from backpatch_kernels import paged_attention
from backpatch_kernels.torch_backend import attention as torch_attention
from backpatch_kernels.torch_backend import softmax as torch_softmax
from tests.kernels.cases import (
    GARBAGE,
    at_far_end,
    between_layers,
    ints,
    make_batch,
    reordered,
    seeded,
)
from tests.kernels.reference import assert_same_bits

both_kernels = pytest.mark.parametrize("mla", [False, True], ids=["grouped", "mla"])
halves = st.sampled_from([torch.float16, torch.bfloat16])
splits = st.sampled_from([None, None, 1, 3])
pages = st.sampled_from([1, 3, 16, 64, 500])
requests = st.lists(st.tuples(st.integers(0, 300), st.integers(0, 7)), min_size=1, max_size=3)


@seeded(16)
@given(
    requests=requests,
    kv_heads=st.integers(1, 2),
    group=st.sampled_from([1, 3, 8, 20]),
    dims=st.sampled_from([(8, 8), (32, 32), (72, 72), (96, 40), (192, 128)]),
    page=pages,
    dtype=halves,
    mask=st.sampled_from([{}, {"causal": False}, {"window": 1}, {"window": 150}]),
    splits=splits,
)
def test_grouped_heads_match_float64(
    backend, requests, kv_heads, group, dims, page, dtype, mask, splits
):
    shape = {"heads": kv_heads * group, "kv_heads": kv_heads, "dim": dims[0], "value_dim": dims[1]}
    batch = make_batch(*zip(*requests), page=page, dtype=dtype, **shape)
    batch.check(backend, plan=batch.plan(splits=splits), **mask)


@seeded(6)
@given(requests, st.sampled_from([1, 5, 16]), pages, halves, st.booleans(), splits)
def test_mla_matches_float64(backend, requests, heads, page, dtype, causal, splits):
    batch = make_batch(*zip(*requests), mla=True, heads=heads, page=page, dtype=dtype)
    batch.check(backend, causal=causal, plan=batch.plan(splits=splits))


@both_kernels
def test_decode_with_more_heads_than_a_tile(backend, mla):
    make_batch([40, 0, 1], mla=mla, heads=72, kv_heads=1).check(backend)


@pytest.mark.parametrize(
    ("mask", "page"), [({}, 7), ({"causal": False}, 50), ({"window": 30}, 7)], ids=str
)
def test_prefill_over_several_tiles_and_chunks(backend, mask, page, monkeypatch):
    monkeypatch.setattr(torch_attention, "CHUNK_KEYS", 24)
    monkeypatch.setattr(torch_attention, "BLOCK_ROWS", 100)
    batch = make_batch([150, 9, 45], [70, 1, 45], heads=3, kv_heads=1, page=page)
    batch.check(backend, plan=batch.plan(splits=2), **mask)


@both_kernels
def test_torch_allocates_nothing_that_grows_with_the_context(mla, monkeypatch):
    monkeypatch.setattr(torch_attention, "CHUNK_KEYS", 64)

    def largest_allocation(length):
        batch = make_batch([length], mla=mla)
        with torch.autograd.profiler.profile(profile_memory=True) as profile:
            batch.run("torch")
        return max(event.nbytes() for event in profile.kineto_results.events())

    assert 0 < largest_allocation(128) == largest_allocation(2048)


@both_kernels
def test_float32_on_torch(mla):
    make_batch([4500, 3], [2, 3], mla=mla, dtype=torch.float32).check("torch")


@pytest.mark.parametrize("native", [False, True])
@both_kernels
def test_large_logits_keep_their_precision(backend, mla, native, monkeypatch):
    if native and not torch_softmax.has_bfloat16_matmul():
        pytest.skip("this CPU has no bfloat16 instructions")
    monkeypatch.setattr(torch_softmax, "has_bfloat16_matmul", lambda: native)
    batch = make_batch([200], mla=mla)
    _, lse = batch.replace(q=batch.q * 32).check(backend)
    assert lse.max() > 100  # exp would overflow float32.


@both_kernels
@pytest.mark.parametrize("splits", [None, 2])
def test_unowned_slots_and_unused_entries_change_no_bit(backend, mla, splits):
    batch = make_batch([13, 0, 133], [2, 1, 3], mla=mla, kv_heads=1, page=4)
    plan = batch.plan(splits=splits)
    with_nan = batch.check(backend, plan=plan)
    for filler, entry in [(0.0, 0), (math.inf, -1), (-6e4, -GARBAGE)]:
        other = batch.with_caches(lambda cache, filler=filler: cache.nan_to_num(filler))
        table = batch.block_table.where(batch.block_table != GARBAGE, entry)
        assert_same_bits(other.replace(block_table=table).run(backend, plan=plan), with_nan)


@pytest.mark.filterwarnings("ignore:All-NaN")  # From the interpreter's numpy.
def test_a_neighbour_full_of_nan_changes_no_bit(backend):
    batch = make_batch([20, 30], [2, 2])
    before = [part[:2] for part in batch.run(backend)]
    for cache in (batch.k_cache, batch.v_cache):
        cache[batch.block_table[1, :2].long()] = math.nan
    batch.q[2:] = math.nan
    out, lse = batch.run(backend)
    assert_same_bits([out[:2], lse[:2]], before)
    assert out[2:].isnan().all()


def test_pages_behind_the_window_may_be_freed(backend):
    batch = make_batch([100], [3])
    before = batch.check(backend, window=30)
    for cache in (batch.k_cache, batch.v_cache):
        cache[batch.block_table[0, :4].long()] = math.nan
        cache[batch.block_table[0, 4], :4] = math.nan
    batch.block_table[0, :4] = -1
    assert_same_bits(batch.run(backend, window=30), before)


@both_kernels
@pytest.mark.parametrize("splits", [None, 2])
def test_rows_with_nothing_to_attend_to(backend, mla, splits):
    batch = make_batch([0, 5, 2], [2, 0, 3], mla=mla)
    padded = batch.replace(q=torch.cat([batch.q, batch.q[:2]]))
    _, lse = padded.check(backend, plan=padded.plan(splits=splits))
    assert lse[:, 0].isfinite().tolist() == [False, False, False, True, True, False, False]


@both_kernels
def test_empty_batches_and_caches(backend, mla):
    make_batch([], mla=mla).check(backend)
    batch = make_batch([0, 0], mla=mla).with_caches(lambda cache: cache[:0])
    batch.replace(block_table=batch.block_table[:, :0]).check(backend)
    no_requests = make_batch([], [], mla=mla)
    no_requests.replace(q=batch.q).check(backend)


@both_kernels
def test_offsets_past_2_to_the_31(backend, mla):
    batch = make_batch([37], mla=mla)
    keys, first = at_far_end(batch.k_cache)
    far = batch.replace(k_cache=keys, block_table=batch.block_table[:, :3] + first)
    if not mla:
        batch, far = batch.replace(v_cache=batch.k_cache), far.replace(v_cache=keys)
    assert_same_bits(far.run(backend), batch.check(backend))


@both_kernels
@pytest.mark.parametrize(
    "layout",
    [between_layers, reordered(0, 2, 1, 3), reordered(2, 1, 0, 3), reordered(0, 2, 3, 1)],
    ids=["between layers", "heads first", "pages inside", "slots innermost"],
)
def test_strided_caches(backend, mla, layout):
    make_batch([37, 5], mla=mla).with_caches(layout).check(backend)


def test_a_cache_too_large_to_copy(backend):
    batch = make_batch([16]).with_caches(lambda cache: torch.randn_like(cache[:1]))
    endless = batch.with_caches(lambda cache: cache.expand(2**40, -1, -1, -1))
    assert_same_bits(
        endless.replace(block_table=torch.tensor([[2**39]])).run(backend),
        batch.replace(block_table=ints([[0]])).check(backend),
    )


def test_strided_queries_and_int64_tables(backend):
    batch = make_batch([37, 5], [2, 3])
    names = ("block_table", "seq_lens", "query_starts")
    spaced = {name: torch.stack([getattr(batch, name).long()] * 2, -1)[..., 0] for name in names}
    batch.replace(q=reordered(2, 1, 0)(batch.q), **spaced).check(backend)


@pytest.mark.parametrize("splits", [None, 2])
@pytest.mark.parametrize(
    ("length", "page", "message"),
    [
        (20, -1, "block_table: expected pages 0 to 4 .* got -1 for request 1"),
        (20, 5, "block_table: expected pages 0 to 4 .* got 5 for request 1"),
        (49, 1, "seq_lens: expected 0 to 48.* got 49 for request 1"),
        (-1, 1, "seq_lens: expected 0 to 48.* got -1 for request 1"),
    ],
)
def test_a_context_that_the_table_does_not_map_is_loud(backend, splits, length, page, message):
    batch = make_batch([5, 20]).with_caches(torch.randn_like)
    batch.block_table[1] = ints([1, page, 1])
    batch.seq_lens[1] = length
    if backend == "torch":
        with pytest.raises(ValueError, match=message):
            batch.run(backend)
        return
    for part in batch.run(backend, plan=batch.plan(splits=splits)):
        assert part[0].isfinite().all()
        assert part[1].isnan().all()


@pytest.mark.parametrize(("keys", "dim"), [(127, 64), (61, 80), (128, 80)])
@pytest.mark.parametrize("heads", [16, 64])
def test_a_nan_in_one_head_stays_there_on_a_cpu(keys, dim, heads):
    """On a CPU with AMX, a bfloat16 matmul reads beyond the end of a row of some lengths."""
    noise = torch.Generator().manual_seed(0)
    q = torch.randn(1, heads, dim, generator=noise).bfloat16()
    cache = torch.randn(1, 128, 1, dim, generator=noise).bfloat16()
    request = cache, cache, torch.zeros(1, 1).int(), torch.tensor([keys]).int()
    expected, _ = paged_attention(q, *request, scale=0.1)
    q[:, 1::2] = torch.nan
    out, _ = paged_attention(q, *request, scale=0.1)
    assert torch.equal(out[:, ::2], expected[:, ::2])
    assert out[:, 1::2].isnan().all()
