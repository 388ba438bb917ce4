"""Under DCP, vLLM's sparse FlashMLA layer starts and gives the unsharded answer."""

import os
from contextlib import closing

import pytest
import torch
from packaging.version import Version

from vllm_harness.sparse_mla import tasks
from vllm_harness.sparse_mla.cases import (
    CHUNKED,
    DECODE,
    DECODE_AND_PREFILL,
    PREFILL,
    SHORT_PREFILL,
    SPECULATIVE,
    Inputs,
    Server,
    compare,
)
from vllm_harness.sparse_mla.cluster import Cluster
from vllm_harness.sparse_mla.ranks import Refused

RELEASE = Version(os.environ["BACKPATCH_RELEASE"]).release[:2]
BATCHES = [DECODE, DECODE_AND_PREFILL, SHORT_PREFILL]
ONE_OF_EACH_PATH = [("bf16", 8), ("fp8", 32), ("fp8", 8)]
SHARDED = [Server(*path, ranks=2) for path in ONE_OF_EACH_PATH]
REPLICATED_Q = [Server("fp8", 8, ranks=2, replicate_q=True)] if RELEASE >= (0, 27) else []


@pytest.fixture(scope="module")
def cluster():
    with closing(Cluster()) as cluster:
        yield cluster


@pytest.fixture
def expect_unsharded(cluster):
    def expect(task, server, batch):
        heads = cluster.run(task, server, batch)
        compare("the layer", torch.cat(heads, dim=1), Inputs.draw(server, batch).layer_output())

    return expect


@pytest.mark.parametrize(
    ("server", "batch"),
    [
        *((server, batch) for server in SHARDED for batch in BATCHES),
        (Server("fp8", 32, ranks=2), CHUNKED),
        # FlashMLA takes 64 or 128 heads, so any other number of gathered heads is padded.
        (Server("fp8", 48, ranks=2, interleave=16), DECODE_AND_PREFILL),
        (Server("fp8", 8, ranks=2, interleave=16), DECODE),
        (Server("bf16", 32, ranks=4, interleave=16), DECODE),
        (Server("fp8", 32, ranks=4), DECODE),
        (Server("fp8", 24, ranks=4), DECODE),
        (Server("bf16", 32, ranks=2, gpu_major=10), DECODE_AND_PREFILL),
        (Server("bf16", 1, ranks=2, comm="a2a"), DECODE_AND_PREFILL),
        (Server("fp8", 1, ranks=2, comm="a2a"), DECODE),
        (Server("fp8", 8, ranks=2), PREFILL),
        *((server, PREFILL) for server in REPLICATED_Q),
    ],
    ids=str,
)
def test_the_layer_gives_the_unsharded_answer(expect_unsharded, server, batch):
    expect_unsharded(tasks.run_layer, server, batch)


@pytest.mark.parametrize(
    ("server", "batch"),
    [
        *((Server(*path, ranks=2, drafts=2), SPECULATIVE) for path in ONE_OF_EACH_PATH),
        (Server("fp8", 8, ranks=2), DECODE),
    ],
    ids=str,
)
def test_a_captured_decode_replays_on_new_requests(expect_unsharded, server, batch):
    expect_unsharded(tasks.replay_graph, server, batch)


def test_the_merge_agrees_under_tritons_own_interpreter(cluster):
    server = Server("fp8", 1, ranks=2)
    interpreted = cluster.run(tasks.run_with_interpreted_merge, server, DECODE)
    wide = cluster.run(tasks.run_layer, server, DECODE)
    # The interpreter truncates to bf16, where a GPU and torch round.
    torch.testing.assert_close(interpreted, wide, atol=0.03, rtol=0.02)


@pytest.mark.parametrize("server", SHARDED, ids=str)
def test_a_rank_returns_what_the_merge_expects(cluster, server):
    cluster.run(tasks.start, server, {})
    inputs = Inputs.draw(server, DECODE_AND_PREFILL)
    q = inputs.absorbed_q()
    unowned_rows = 0
    for rank, (out, lse) in enumerate(
        cluster.run(tasks.run_backend, server, DECODE_AND_PREFILL, q)
    ):
        expected_out, expected_lse = inputs.attend(q, rank)
        compare(f"rank {rank}'s output", out, expected_out)
        compare(f"rank {rank}'s LSE", lse, expected_lse)
        assert out.is_contiguous()
        assert lse.dtype == torch.float32
        unowned_rows += int(expected_lse.isneginf().all(dim=1).sum())
    assert unowned_rows


@pytest.mark.parametrize("server", [Server(*path) for path in ONE_OF_EACH_PATH], ids=str)
def test_without_dcp_calls_and_bits_are_those_of_stock(cluster, server):
    for batch in BATCHES:
        built, stock = cluster.beside_stock(tasks.record_native_calls, server, batch)
        assert any(call.startswith("sparse_") for call in stock)
        assert built == stock, f"without DCP, the build departs from stock on {batch}"


@pytest.mark.parametrize("server", SHARDED, ids=str)
def test_the_memory_profile_counts_the_gathered_rows(cluster, server):
    tokens = 2**20  # so many that nothing else in the profile is as large
    gathered = tokens * server.ranks * server.heads * (576 + 512) * 2
    for seen in cluster.run(tasks.largest_profiled_allocation, server, tokens):
        assert seen >= gathered, f"the memory profile sees {seen} bytes of {gathered}"


def test_without_dcp_the_memory_profile_is_that_of_stock(cluster):
    built, stock = cluster.beside_stock(tasks.largest_profiled_allocation, Server("fp8", 8), 2**20)
    assert built == stock


if RELEASE == (0, 28):

    @pytest.mark.parametrize(
        ("batch", "direct"), [(DECODE, ["gather", "merge"]), (CHUNKED, [])], ids=["fits", "larger"]
    )
    def test_direct_collectives_serve_the_batches_that_fit(cluster, batch, direct):
        server = Server("fp8", 1, ranks=2, comm="a2a")
        heads, used = zip(*cluster.run(tasks.run_with_direct_collectives, server, batch))
        compare("the layer", torch.cat(heads, dim=1), Inputs.draw(server, batch).layer_output())
        assert used == (direct, direct)


# Upstream draws its own limits from 0.29.0, and needs no warning.
if RELEASE < (0, 29):

    @pytest.mark.parametrize(
        ("server", "settings", "reason"),
        [
            (Server("bf16", 64, ranks=4), {}, "at most 128 heads"),
            (SHARDED[0], {"dcp_comm_backend": "ring"}, "'ring' was not checked"),
            (SHARDED[0], {"prefill_context_parallel_size": 2}, "prefill context parallelism"),
        ],
        ids=["heads", "comm", "pcp"],
    )
    def test_the_unsupported_is_refused_with_its_reason(cluster, server, settings, reason):
        with pytest.raises(Refused, match=reason):
            cluster.run(tasks.start, server, settings)

    def test_the_indexer_still_refuses_an_interleave(cluster):
        with pytest.raises(Refused, match="cp_kv_cache_interleave_size=1"):
            cluster.run(tasks.start_indexer, Server("fp8", 8, ranks=2, interleave=16))

    def test_the_fused_layer_that_never_merges_is_refused(cluster):
        with pytest.raises(Refused, match="DeepseekV32Attention does not merge"):
            cluster.run(tasks.start_fused_layer, Server("fp8", 8, ranks=2))

    def test_the_fused_layer_still_starts_without_dcp(cluster):
        assert cluster.run(tasks.start_fused_layer, Server("fp8", 8)) == [None]

    @pytest.mark.parametrize(("ranks", "expected"), [(1, 0), (2, 1)])
    def test_only_dcp_warns_and_only_once(cluster, ranks, expected):
        logs = cluster.run(tasks.warnings_of_two_layers, Server("bf16", 8, ranks=ranks))
        assert sum("Before you rely on it" in line for line in logs[0]) == expected
