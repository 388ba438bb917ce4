"""Under decode context parallelism, both kernel calls get the scheduler's split count.

The native operators follow the plan as a GPU would, so stock fails with WorkspaceOverrun under
full graphs, and with PlanRejected in batch-invariant mode.
"""

import pytest
import torch

from backpatch_kernels.split_count import split_count
from vllm_harness.flash_attention.batch import skewed
from vllm_harness.flash_attention.config import CAPTURE_SIZE, ONE_KV_HEAD, Server
from vllm_harness.flash_attention.step import run
from vllm_harness.versions import since

FULL_MODES = ["default", "FULL", "FULL_DECODE_ONLY", "FULL_AND_PIECEWISE"]
FITS, TOO_LARGE = CAPTURE_SIZE, CAPTURE_SIZE + 1
either_side = pytest.mark.parametrize("tokens", [FITS, TOO_LARGE], ids=["fits", "too_large"])


def check(server, tokens):
    # Before 0.13.0, DCP turns full graphs off.
    full_graphs = server.graphs in FULL_MODES and since("0.13.0")
    count = split_count(
        tokens,
        cap=32,
        capture_size=CAPTURE_SIZE if full_graphs else None,
        batch_invariant=server.batch_invariant,
    )
    for step in run(server, skewed(tokens)):
        assert step.full_graphs == full_graphs
        assert step.splits("scheduler") == [count]
        got = step.splits("kernel")  # For the cached context, and for the step's own tokens.
        assert got == [count, count], f"the kernel got num_splits {got}, not {count}"
        step.check_output()


@either_side
@pytest.mark.parametrize("mode", ["NONE", "PIECEWISE", *FULL_MODES])
def test_graph_modes(mode, tokens):
    check(Server(mode, ONE_KV_HEAD, ranks=2), tokens)


@either_side
@pytest.mark.parametrize("mode", ["PIECEWISE", "default"])
def test_batch_invariant(mode, tokens):
    check(Server(mode, ONE_KV_HEAD, ranks=2, batch_invariant=True), tokens)


def test_four_ranks():
    check(Server("default", ONE_KV_HEAD, ranks=4), FITS)


UNTOUCHED = {
    "no_full_graphs": (Server("PIECEWISE", ONE_KV_HEAD, ranks=2), FITS),
    "too_large": (Server("default", ONE_KV_HEAD, ranks=2), TOO_LARGE),
    "fa2": (Server("default", ONE_KV_HEAD, ranks=2, flash_attention=2), FITS),
    "no_dcp": (Server("default", ONE_KV_HEAD), FITS),
}


@pytest.mark.parametrize("case", UNTOUCHED)
def test_untouched_configurations_match_stock(case):
    server, tokens = UNTOUCHED[case]
    batch = skewed(tokens)
    for built, stock in zip(run(server, batch), run(server, batch, stock=True)):
        assert built.calls == stock.calls, "the native calls differ from stock's"
        assert torch.equal(built.output, stock.output)
        built.check_output()
