"""Under DCP, each rank of sparse FlashMLA attends to the top-k positions that it owns.

This calls the back end below vLLM's start-up check, so it holds with or without `dcp-lse`.
"""

from contextlib import closing, suppress

import pytest

from vllm_harness.sparse_mla import tasks
from vllm_harness.sparse_mla.cases import (
    CHUNKED,
    DECODE,
    DECODE_AND_PREFILL,
    SPECULATIVE,
    Inputs,
    Server,
    compare,
)
from vllm_harness.sparse_mla.cluster import Cluster
from vllm_harness.sparse_mla.ranks import Refused

ONE_OF_EACH_PATH = [("bf16", 16), ("fp8", 32), ("fp8", 16)]


@pytest.fixture(scope="module")
def cluster():
    with closing(Cluster()) as cluster:
        yield cluster


@pytest.mark.parametrize(
    ("server", "batch"),
    [
        *(
            case
            for cache, heads in ONE_OF_EACH_PATH
            for case in [
                (Server(cache, heads, ranks=2), SPECULATIVE),
                (Server(cache, heads, ranks=2, interleave=16), DECODE_AND_PREFILL),
            ]
        ),
        (Server("fp8", 32, ranks=2), CHUNKED),
        (Server("bf16", 16, ranks=4), DECODE),
    ],
    ids=str,
)
def test_a_rank_attends_to_its_own_positions(cluster, server, batch):
    inputs = Inputs.draw(server, batch)
    q = inputs.absorbed_q()[:, : server.heads].contiguous()
    for rank, (out, _) in enumerate(cluster.run(tasks.run_backend, server, batch, q)):
        compare(f"rank {rank}'s share", out, inputs.attend(q, rank)[0])


@pytest.mark.parametrize("server", [Server(*path, ranks=2) for path in ONE_OF_EACH_PATH], ids=str)
def test_a_build_without_an_lse_still_refuses_to_start(cluster, server):
    q = Inputs.draw(server, DECODE).absorbed_q()[:, : server.heads].contiguous()
    with suppress(Refused):
        cluster.run(tasks.start, server, {})
        for _, lse in cluster.run(tasks.run_backend, server, DECODE, q):
            assert lse is not None, "the build starts under DCP, but gives the merge no LSE"


@pytest.mark.parametrize("server", [Server(*path) for path in ONE_OF_EACH_PATH], ids=str)
def test_without_dcp_calls_and_bits_are_those_of_stock(cluster, server):
    built, stock = cluster.beside_stock(tasks.record_native_calls, server, DECODE_AND_PREFILL)
    assert any(call.startswith("sparse_") for call in stock)
    assert built == stock, "without DCP, the build departs from stock"


def test_the_back_end_keeps_the_names_that_others_import_from_it(cluster):
    built, stock = cluster.beside_stock(tasks.backend_names)
    assert "triton_convert_req_index_to_global_index" in stock  # as the XPU back end does
    assert not stock - built
