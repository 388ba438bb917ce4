"""What only a GPU shows: full-sized tiles and pipelines, CUDA graphs, and repeated calls."""

import pytest
import torch

from backpatch_kernels import paged_attention, repeats
from backpatch_kernels.triton_backend import choice, compiled
from tests.kernels.cases import make_batch
from tests.kernels.reference import assert_matches, assert_same_bits
from tests.kernels.test_attention_sparse import check, make_inputs

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

GROUPED = {"heads": 28, "kv_heads": 4, "dim": 128}
MLA = {"mla": True, "heads": 80, "page": 64}
NARROW = {**MLA, "heads": 12}
each_kernel = pytest.mark.parametrize(
    "shape", [GROUPED, MLA, NARROW], ids=["grouped", "mla", "narrow"]
)


@pytest.fixture
def triton(backend):
    if backend == "torch":
        pytest.skip("torch runs on the CPU")
    return backend


@each_kernel
def test_auto_takes_the_tuned_kernel_where_there_is_one(triton, shape, monkeypatch):
    bodies, launch = [], compiled.Repeated.launch

    def record(repeated, *args):
        bodies.append(repeated._kernel.body.__module__)
        launch(repeated, *args)

    monkeypatch.setattr(compiled.Repeated, "launch", record)
    make_batch([300, 5], **shape).check("auto")
    assert {"hopper" in body for body in bodies} == {choice.has_tuned_kernels()}


@each_kernel
@pytest.mark.parametrize("processors", [4, 132])
def test_a_skewed_decode(triton, shape, processors, change_choice):
    change_choice("compiled", "count_processors", lambda _: processors)
    make_batch([20_000, *range(0, 400, 7)], **shape).check(triton)


@pytest.mark.parametrize("dim", [64, 128, 256])
def test_prefills_among_decodes(triton, dim):
    batch = make_batch([900, 3000, 0, 130, 513], [300, 1, 1, 130, 2], **{**GROUPED, "dim": dim})
    first = batch.check(triton)
    for _ in range(50):
        assert_same_bits(batch.run(triton), first)
    batch.check(triton, window=257)


@each_kernel
def test_a_job_in_any_number_of_parts(triton, shape, change_choice):
    batch = make_batch([40_000], **{**shape, "kv_heads": 1})
    expected = batch.exact()
    for processors in (4, 7, 13, 25, 50, 100, 200, 600):
        change_choice("compiled", "count_processors", lambda _, count=processors: count)
        assert_matches(batch.run(triton), expected, batch.q.dtype)


def check_rising_logits(batch, backend, top):
    pages = batch.block_table[0, :-1].long()
    batch.k_cache[pages, :, :, -8:] += torch.linspace(0, top, len(pages))[:, None, None, None]
    batch.q[..., -8:] = 16
    batch.check(backend, plan=batch.plan(splits=1))
    batch.check(backend)


# Gently, so that weights pass 1 for some tiles on end; and so that they often near float16's limit.
each_slope = pytest.mark.parametrize("top", [4, 20])


@each_kernel
@each_slope
def test_logits_that_keep_rising(triton, shape, top):
    check_rising_logits(make_batch([2000], **shape), triton, top)


@pytest.mark.parametrize("dim", [64, 128, 256])
@each_slope
def test_logits_that_keep_rising_in_a_float16_prefill(triton, dim, top):
    batch = make_batch([2000], [70], dtype=torch.float16, **{**GROUPED, "dim": dim})
    check_rising_logits(batch, triton, top)


@pytest.mark.parametrize("processors", [4, 132])
def test_a_missing_page_spoils_only_its_own_request(triton, processors, change_choice):
    change_choice("compiled", "count_processors", lambda _: processors)
    batch = make_batch([300] * 9, [40] * 9, **GROUPED)
    batch.block_table[4, 1] = -1
    out, lse = batch.run(triton)
    spoiled = torch.arange(360) // 40 == 4
    assert torch.equal(out.isnan().flatten(1).all(1), spoiled)
    assert torch.equal(lse.isnan().any(1), spoiled)


@pytest.mark.parametrize("packed", [False, True], ids=["16-bit", "fp8"])
@pytest.mark.parametrize("heads", [12, 24, 72])
def test_many_sparse_rows_of_every_length(triton, packed, heads):
    slots = torch.randint(-9, 320, (300, 600), dtype=torch.int32)
    slots[torch.arange(600) >= torch.arange(300)[:, None] * 3] = -1
    check(*make_inputs(slots, packed, heads=heads), slots, triton)


@each_kernel
@pytest.mark.parametrize("splits", [None, 2])
def test_a_cuda_graph_replays_with_other_lengths(triton, shape, splits):
    batch = make_batch([3000, 40], **shape)
    plan = batch.plan(splits=splits)
    expected = batch.check(triton, plan=plan)
    captured = batch.replace(seq_lens=torch.ones_like(batch.seq_lens))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        state = captured.run(triton, plan=plan)
    graph.replay()
    assert_matches(state, captured.exact(), batch.q.dtype)
    captured.seq_lens.copy_(batch.seq_lens)
    graph.replay()
    assert_same_bits(state, expected)


@each_kernel
def test_a_repeated_call_gives_the_same_bits(triton, shape):
    batch = make_batch([5000, *range(0, 900, 50)], **shape)
    first = batch.run(triton)
    for _ in range(50):
        assert_same_bits(batch.run(triton), first)
    assert len(repeats.launches) == 1


def test_a_call_that_differs_from_a_remembered_one_is_checked_and_run_anew(triton):
    batch = make_batch([300, 5], **GROUPED)
    batch.check(triton)
    batch.check(triton, window=7)
    shifted = torch.cat([batch.q.flatten()[:1], batch.q.flatten()])[1:].view(batch.q.shape)
    batch.replace(q=shifted).check(triton)
    batch.replace(q=-batch.q).check(triton)
    assert len(repeats.launches) == 3
    with pytest.raises(ValueError, match="seq_lens: expected device cuda"):
        paged_attention(
            batch.q, batch.k_cache, batch.v_cache, batch.block_table, batch.seq_lens.cpu()
        )
