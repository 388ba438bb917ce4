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

from vllm_harness.engine.fleet import Fleet
from vllm_harness.engine.servers import BATCHES, Server

BUILD, STOCK = (
    Fleet(Path(os.environ[name]), Path(os.environ["BACKPATCH_SCRATCH"]))
    for name in ("BACKPATCH_BUILD", "BACKPATCH_STOCK")
)
MOST_GAP = 1.5  # times the gap between two correct stock runs
MOST_ROW_ERROR = 0.02

ONE_OF_EACH_PATH = [("bf16", 32), ("fp8", 32), ("fp8", 128)]
SERVERS = [
    *(Server(*path) for path in ONE_OF_EACH_PATH),
    *(Server(*path, comm="a2a", graphs=True) for path in ONE_OF_EACH_PATH),
    Server("fp8", 96, ranks=4, graphs=True),
    Server("bf16", 32, graphs=True, drafts=1),
]
CONTROLS = [Server("bf16", 32, lse_factor=1.1)]


@pytest.fixture(scope="module", autouse=True)
def _run_the_servers_side_by_side(request):
    if torch.cuda.get_device_capability()[0] not in (9, 10):
        pytest.skip("sparse FlashMLA needs a Hopper or a Blackwell GPU")
    manifest = BUILD.build / "vllm/_backpatch/applied.json"
    fixes = json.loads(manifest.read_text())["fixes"] if manifest.exists() else []
    if "dcp-filter" in fixes and "dcp-lse" not in fixes:
        pytest.skip("the engine refuses DCP until the wheel has dcp-lse too")
    servers = [item.callspec.params["server"] for item in request.session.items]
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(BUILD.run, servers)]
        if BUILD != STOCK:
            runs.append(pool.submit(STOCK.run, [r for s in servers for r in s.references()]))
        for run in runs:
            run.result()


def measure(server, record_property):
    """The worst token's error, and each phase's gap as a multiple of that between stock runs."""
    built = {batch: BUILD.result(server, batch) for batch in BATCHES}
    fewest_ranks, same_ranks = (
        {batch: STOCK.result(reference, batch) for batch in BATCHES}
        for reference in server.references()
    )
    for stand_in in built["long"]["stood_in"]:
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


@pytest.mark.parametrize("server", CONTROLS, ids=str)
def test_a_wrong_lse_fails_both_comparisons(server, record_property):
    error, ratios, account = measure(server, record_property)
    assert error > MOST_ROW_ERROR, f"the control's attention went unnoticed: {account}"
    assert all(r > MOST_GAP for r in ratios), f"the control's scores went unnoticed: {account}"
