"""Over real NCCL, DCP's reduce-scatter is right whether or not vLLM can load the library."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from backpatch_kernels import merge_states
from vllm_harness import nccl_rank
from vllm_harness.communicator import RANKS, parts
from vllm_harness.comparison import expect_close
from vllm_harness.engine.rank import environment
from vllm_harness.triton_ops.release import BUILD, STOCK

PATIENCE = 120  # seconds, since a rank waits for one that has failed


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")

    def run(rank):
        command = [sys.executable, "-m", nccl_rank.__name__, str(rank), str(folder)]
        subprocess.run(command, env=environment(Path(BUILD)), timeout=PATIENCE, check=True)
        return torch.load(folder / f"{rank}.pt")

    with ThreadPoolExecutor(RANKS) as pool:
        return list(pool.map(run, range(RANKS)))


@pytest.mark.parametrize("library", ["absent", "installed"])
def test_the_ranks_merge(results, library, record_property):
    if results[0]["one_card"]:
        record_property("stood_in", "The link between cards, by NCCL's sockets on one card.")
    if library == "installed" and BUILD != STOCK:
        cost = results[0]["cost"]
        timed = cost and f"through PyNccl, the call takes {cost:.3f} of stock's time on the host"
        record_property("measured", timed or "PyNccl does not load this machine's NCCL")
    merged = torch.cat([result[library] for result in results], 1)
    expect_close("the merged output", merged, merge_states(*parts())[0])
