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
both_kernels = pytest.mark.parametrize("shape", [GROUPED, MLA], ids=["grouped", "mla"])


@pytest.fixture
def triton(backend):
    if backend == "torch":
        pytest.skip("torch runs on the CPU")
    return backend


@both_kernels
def test_auto_takes_the_tuned_kernel_where_there_is_one(triton, shape, monkeypatch):
    bodies, launch = [], compiled.Repeated.launch

    def record(repeated, *args):
        bodies.append(repeated._kernel.body.__module__)
        launch(repeated, *args)

    monkeypatch.setattr(compiled.Repeated, "launch", record)
    make_batch([300, 5], **shape).check("auto")
    assert {"hopper" in body for body in bodies} == {choice.has_tuned_kernels()}


@both_kernels
@pytest.mark.parametrize("processors", [4, 132])
def test_a_skewed_decode(triton, shape, processors, change_choice):
    change_choice("compiled", "count_processors", lambda _: processors)
    make_batch([20_000, *range(0, 400, 7)], **shape).check(triton)


@pytest.mark.parametrize("dim", [64, 128, 256])
def test_prefills_among_decodes(triton, dim):
    batch = make_batch([900, 3000, 0, 130, 513], [300, 1, 1, 130, 2], **{**GROUPED, "dim": dim})
    batch.check(triton)
    batch.check(triton, window=257)


@both_kernels
def test_logits_that_keep_rising(triton, shape):
    """Every tile rescales what came before."""
    batch = make_batch([2000], **shape)
    pages = batch.block_table[0, :-1].long()
    ramp = torch.linspace(0, 4, len(pages))[:, None, None, None]
    batch.k_cache[pages, :, :, -8:] += ramp
    batch.q[..., -8:] = 16
    batch.check(triton, plan=batch.plan(splits=1))


@pytest.mark.parametrize("packed", [False, True], ids=["16-bit", "fp8"])
def test_many_sparse_rows_of_every_length(triton, packed):
    slots = torch.randint(-9, 320, (300, 600), dtype=torch.int32)
    slots[torch.arange(600) >= torch.arange(300)[:, None] * 3] = -1
    check(*make_inputs(slots, packed, heads=72), slots, triton)


@both_kernels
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


@both_kernels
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
