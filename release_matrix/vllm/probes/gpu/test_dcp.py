"""Under DCP, vLLM's whole engine with real FlashMLA gives what unsharded stock gives.

It compares log-probabilities, and the first layer's attention output for each token, which shows
a fault in one row that an average would hide.
"""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from vllm_harness.engine.fleet import EngineFailed, Fleet
from vllm_harness.engine.servers import BATCHES, Server
from vllm_harness.versions import since

BUILD, STOCK = (
    Fleet(Path(os.environ[name]), Path(os.environ["BACKPATCH_SCRATCH"]))
    for name in ("BACKPATCH_BUILD", "BACKPATCH_STOCK")
)
MANIFEST = BUILD.build / "vllm/_backpatch/applied.json"
FIXES = json.loads(MANIFEST.read_text())["fixes"] if MANIFEST.exists() else []
MOST_GAP = 1.5  # times the gap between two correct stock runs
MOST_ROW_ERROR = 0.02
LEAST_PROFILED, MOST_PROFILED = 0.98, 1.1  # times what the largest step takes
# From 0.30.0 the profile may keep a block of this size after the first layer, this model's largest.
KEPT_MIB = 32 if since("0.30.0") else 0

ONE_OF_EACH_PATH = [Server("bf16", 32), Server("fp8", 32), Server("fp8", 128)]
OVER_NCCL = [
    Server("bf16", 32, graphs=True, nccl=True),
    Server("fp8", 128, comm="a2a", graphs=True, nccl=True),
]
# Only the model runner up to 0.28.0 can cut a graph at gloo's collectives.
OVER_GLOO = [
    Server("fp8", 96, ranks=4, graphs=True),
    Server("bf16", 32, comm="a2a", graphs=True),
    Server("fp8", 32, comm="a2a", graphs=True),
    Server("bf16", 32, graphs=True, drafts=1),
]
if since("0.26.0") or "dcp-interleave" in FIXES:
    OVER_GLOO.append(Server("bf16", 32, interleave=16))
if BUILD != STOCK:
    SERVERS = [*OVER_NCCL, *ONE_OF_EACH_PATH, *([] if since("0.29.0") else OVER_GLOO)]
    MEASURED = [*OVER_NCCL, *ONE_OF_EACH_PATH]
else:  # One that stock refuses, and one that it serves from 0.29.0.
    SERVERS = [ONE_OF_EACH_PATH[2 if since("0.34.0") else 0]]
    MEASURED = [ONE_OF_EACH_PATH[1]]


@pytest.fixture(scope="module", autouse=True)
def _run_the_servers_side_by_side(request):
    if torch.cuda.get_device_capability()[0] not in (9, 10):
        pytest.skip("sparse FlashMLA needs a Hopper or a Blackwell GPU")
    if "dcp-filter" in FIXES and "dcp-lse" not in FIXES:
        pytest.skip("the engine refuses DCP until the wheel has dcp-lse too")
    servers = [item.callspec.params["server"] for item in request.session.items]
    compared = [server for server in servers if server in SERVERS or server.lse_factor != 1]
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(BUILD.run, servers)]
        if BUILD != STOCK:
            runs.append(pool.submit(STOCK.run, [r for s in compared for r in s.references()]))
        for run in runs:
            run.result()


def measure(server, record_property):
    """The worst token's error, and each phase's gap as a multiple of that between stock runs."""
    built = {batch: BUILD.result(server, batch) for batch in BATCHES}
    fewest_ranks, same_ranks = (
        {batch: STOCK.result(reference, batch) for batch in BATCHES}
        for reference in server.references()
    )
    for stand_in in built["long"]["stood_in"] + same_ranks["long"]["stood_in"]:
        record_property("stood_in", stand_in)

    def joined(results, part):
        return torch.cat([results[batch][part] for batch in BATCHES])

    def gap(results, phase):
        return float((joined(results, phase) - joined(fewest_ranks, phase)).abs().mean())

    expected = joined(same_ranks, "attention")
    errors = (joined(built, "attention") - expected).norm(dim=1) / expected.norm(dim=1)
    error, row = errors.nan_to_num(torch.inf).max(dim=0)
    place = [(batch, *place) for batch in BATCHES for place in built[batch]["places"]][row]
    gaps = {phase: (gap(built, phase), gap(same_ranks, phase)) for phase in ("prefill", "decode")}
    figures = ", ".join(
        f"{phase} {got:.4f} (stock {floor:.4f})" for phase, (got, floor) in gaps.items()
    )
    account = f"{server}: gap in log-probability: {figures}; worst token's attention {error:.1%}"
    record_property("measured", account)
    ratios = [got / floor for got, floor in gaps.values()]
    return float(error), ratios, f"{account}, at (batch, request, position) {place}"


@pytest.mark.parametrize("server", SERVERS, ids=str)
def test_the_engine_gives_the_unsharded_answer(server, record_property):
    error, ratios, account = measure(server, record_property)
    assert error <= MOST_ROW_ERROR, f"attention differs from unsharded stock: {account}"
    assert all(r <= MOST_GAP for r in ratios), f"scores differ from unsharded stock: {account}"
    for batch in BATCHES:
        assert bool(BUILD.result(server, batch)["replayed_steps"]) == server.graphs
    if server.nccl:
        assert BUILD.result(server, "long")["collectives"] == "nccl"


def share_profiled(server, record_property):
    """Of what a step takes: without the block that the profile may keep, and with it."""
    result = BUILD.result(server, "long")
    profiled, taken = (result[name] / 2**20 for name in ("profiled_bytes", "step_bytes"))
    account = f"{server}: the memory profile sees {profiled:.0f} MiB, and a step takes {taken:.0f}"
    record_property("measured", account)
    return profiled / taken, (profiled + KEPT_MIB) / taken, account


@pytest.mark.parametrize("server", MEASURED, ids=str)
def test_the_memory_profile_sees_what_a_step_takes(server, record_property):
    share, with_kept, account = share_profiled(server, record_property)
    assert with_kept >= LEAST_PROFILED, account
    assert share <= MOST_PROFILED, account


if BUILD != STOCK:

    @pytest.mark.parametrize("server", [Server("bf16", 32, lse_factor=1.1)], ids=str)
    def test_a_wrong_lse_fails_both_comparisons(server, record_property):
        error, ratios, account = measure(server, record_property)
        assert error > MOST_ROW_ERROR, f"the control's attention went unnoticed: {account}"
        assert all(r > MOST_GAP for r in ratios), f"the control's scores went unnoticed: {account}"

    @pytest.mark.parametrize("server", [Server("fp8", 32, claims_memory=False)], ids=str)
    def test_without_the_claim_a_step_takes_more(server, record_property):
        _, with_kept, account = share_profiled(server, record_property)
        assert with_kept < LEAST_PROFILED, f"the control went unnoticed: {account}"


if BUILD != STOCK and not since("0.29.0"):

    @pytest.mark.parametrize("server", [Server("fp8", 32, fused_layer=True)], ids=str)
    def test_the_fused_layer_that_never_merges_is_refused(server):
        with pytest.raises(EngineFailed, match="at start-up: DeepseekV32Attention does not merge"):
            BUILD.result(server, "long")
