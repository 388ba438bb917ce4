import math
import multiprocessing

import numpy
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from backpatch_kernels import merge_states
from backpatch_kernels.triton_backend.target import TRITON_VERSION
from tests.kernels import reference
from tests.kernels.cases import make_batch, reordered, seeded
from tests.kernels.ranks import run_rank


@seeded(25)
@given(
    parts=st.sampled_from([0, 1, 2, 9]),
    tokens=st.sampled_from([0, 1, 19]),
    heads=st.integers(1, 5),
    dim=st.sampled_from([1, 72, 512, 600]),
    dtype=st.sampled_from([torch.float16, torch.bfloat16, torch.float32]),
    centre=st.sampled_from([-500, 0, 500]),
)
def test_matches_float64(backend, parts, tokens, heads, dim, dtype, centre):
    outs = reordered(2, 0, 3, 1)(torch.randn(parts, tokens, heads, dim).to(dtype))
    lses = reordered(0, 2, 1)(torch.randn(parts, tokens, heads) * 3 + centre)
    lses[torch.rand(lses.shape) < 0.3] = -math.inf
    merged = merge_states(outs, lses, backend=backend)
    reference.assert_matches(merged, reference.merge(outs, lses), dtype)


@pytest.mark.parametrize("lse", [math.inf, -math.inf])
@pytest.mark.parametrize("filler", [math.nan, math.inf, 7.0])
def test_a_part_with_an_infinite_lse_is_ignored(backend, lse, filler):
    outs, lses = torch.randn(3, 2, 4, 8).bfloat16(), torch.randn(3, 2, 4)
    outs[1], lses[1] = filler, lse
    outs[:, 0], lses[:, 0] = filler, lse
    merged = merge_states(outs, lses, backend=backend)
    reference.assert_matches(merged, reference.merge(outs, lses), outs.dtype)
    reference.assert_same_bits(merged, merge_states(outs[::2], lses[::2], backend=backend))


def test_a_nan_lse_is_not_hidden(backend):
    lses = torch.tensor([[[0.0, 0.0]], [[math.nan, 0.0]]])
    out, lse = merge_states(torch.ones(2, 1, 2, 1), lses, backend=backend)
    assert out.isnan().flatten().tolist() == lse.isnan().flatten().tolist() == [True, False]


def test_offsets_past_2_to_the_31(backend):
    outs = torch.empty_strided((3, 1, 2, 8), (2**30 + 64, 16, 8, 1), dtype=torch.float16)
    outs, lses = outs.copy_(torch.randn(3, 1, 2, 8)), torch.randn(3, 1, 2)
    for parts, weights in ((outs, lses), (outs.transpose(0, 1), lses.transpose(0, 1))):
        merged = merge_states(parts, weights, backend=backend)
        reference.assert_matches(merged, reference.merge(parts, weights), outs.dtype)


@pytest.mark.skipif(
    TRITON_VERSION < (3, 7) and numpy.lib.NumpyVersion(numpy.__version__) >= "2.4.0",
    reason="the ranks use Triton's interpreter, which needed an older numpy before 3.7",
)
@pytest.mark.parametrize("world_size", [2, 4])
def test_ranks_merge_to_unsharded_attention(world_size, tmp_path, monkeypatch):
    torch.manual_seed(0)
    batch = make_batch([8 * (world_size - 1), 3, 0], heads=8, page=8)
    shards = [  # A page each: the last rank holds no token at all.
        batch.replace(
            block_table=batch.block_table[:, rank, None],
            seq_lens=(batch.seq_lens - 8 * rank).clamp(0, 8),
        )
        for rank in range(world_size)
    ]
    outs, lses = map(torch.stack, zip(*(shard.run("torch") for shard in shards)))
    outs[-1] = math.nan
    torch.save((outs, lses), tmp_path / "parts.pt")

    monkeypatch.setenv("TRITON_INTERPRET", "1")
    multiprocessing.set_forkserver_preload(["backpatch_kernels.triton_backend"])
    torch.multiprocessing.start_processes(
        run_rank, (world_size, tmp_path), world_size, start_method="forkserver"
    )

    whole = batch.exact()
    results = [torch.load(tmp_path / f"{rank}.pt") for rank in range(world_size)]
    for rank, result in enumerate(results):
        share = [part.chunk(world_size, 1)[rank] for part in whole]
        for backend in ("torch", "triton"):
            reference.assert_matches(result[backend, False], whole, outs.dtype)
            reference.assert_same_bits(result[backend, False], results[0][backend, False])
            reference.assert_matches(result[backend, True], share, outs.dtype)
        pair = slice(rank // 2 * 2, rank // 2 * 2 + 2)
        reference.assert_matches(
            result["pair"], reference.merge(outs[pair], lses[pair]), outs.dtype
        )
        assert f"multiple of the {world_size} ranks, got 3" in result["uneven"]
