"""FlashAttention's scheduler and kernels get one split count: plain, cascade and MLA.

The native operators follow the plan as a GPU would, so stock fails with WorkspaceOverrun.
"""

import pytest
import torch

from vllm_harness.flash_attention.batch import Batch, skewed
from vllm_harness.flash_attention.config import CAPTURE_SIZE, DEEPSEEK, Heads, Server
from vllm_harness.flash_attention.step import run
from vllm_harness.versions import since

CAP = 32 if since("0.11.0") else 16

# Each graph mode, and whether it has full graphs. Before 0.10.1 there is only an on-off switch.
MODES = {"default": since("0.11.0"), "FULL": True}
if since("0.10.1"):
    MODES.update(NONE=False, PIECEWISE=False, FULL_DECODE_ONLY=True, FULL_AND_PIECEWISE=True)

# Up to 0.11.0, FULL turns cascade attention off.
CASCADE_MODES = [mode for mode in MODES if mode != "FULL" or since("0.11.1")]
MLA_MODES = list(MODES) if since("0.10.2") else []

FITS, TOO_LARGE = CAPTURE_SIZE, CAPTURE_SIZE + 1
either_side = pytest.mark.parametrize("tokens", [FITS, TOO_LARGE], ids=["fits", "too_large"])


def check_planned(server, batch, tokens, calls=1):
    (step,) = run(server, batch)
    assert step.full_graphs == MODES[server.graphs]
    count = CAP if step.full_graphs and tokens <= CAPTURE_SIZE else 0
    for operator in ("scheduler", "kernel"):
        got = step.splits(operator)
        assert got == [count] * calls, f"the {operator} got num_splits {got}, not {count}"
    step.check_output()


@either_side
@pytest.mark.parametrize("mode", MODES)
def test_plain(mode, tokens):
    check_planned(Server(mode), skewed(tokens), tokens)


@either_side
def test_sliding_window(tokens):
    check_planned(Server("FULL", windows=(1024, 1024)), skewed(tokens), tokens)


@either_side
@pytest.mark.parametrize("mode", CASCADE_MODES)
def test_cascade(mode, tokens):
    check_planned(Server(mode), skewed(tokens, shared_prefix=256), tokens, calls=2)


if MLA_MODES:

    @either_side
    @pytest.mark.parametrize("mode", MLA_MODES)
    def test_mla(mode, tokens):
        check_planned(Server(mode, DEEPSEEK), skewed(tokens), tokens)

    def test_mla_counts_only_its_decode_tokens():
        decodes = skewed(FITS)
        prefill = (513,)  # MLA takes anything shorter through its decode kernel.
        batch = Batch(decodes.query_lens + prefill, decodes.kv_lens + prefill)
        check_planned(Server("FULL_AND_PIECEWISE", DEEPSEEK), batch, FITS)


# From 0.11.1 FlashAttention itself shards the context, which the stand-in does not model.
if MLA_MODES and not since("0.11.1"):

    def test_mla_under_dcp_plans_for_the_gathered_heads():
        # With one rank's 64 heads the scheduler would plan 60 splits, where the kernel has 57.
        server = Server("PIECEWISE", Heads(64, 1, 576), ranks=2)
        for step in run(server, Batch((1,), (8960,))):
            step.check_output()


# Name: (server, batch, fast build, whether the scheduler is called).
NO_FULL_GRAPHS = "PIECEWISE" if since("0.10.1") else "default"
CASCADE = skewed(FITS, shared_prefix=256)
UNTOUCHED = {
    "no_full_graphs": (Server(NO_FULL_GRAPHS), skewed(FITS), False, True),
    "no_full_graphs_cascade": (Server(NO_FULL_GRAPHS), CASCADE, False, True),
    "fits_a_graph": (Server("FULL"), skewed(FITS), False, True),
}
# Without a plan, releases before 0.10.1 refuse full graphs.
UNPLANNED = "FULL_AND_PIECEWISE" if since("0.10.1") else "default"
UNTOUCHED["fa2"] = (Server(UNPLANNED, flash_attention=2), skewed(FITS), False, False)
UNTOUCHED["fa2_too_large"] = (Server(UNPLANNED, flash_attention=2), skewed(TOO_LARGE), False, False)
UNTOUCHED["fa2_cascade"] = (Server(UNPLANNED, flash_attention=2), CASCADE, False, False)
UNTOUCHED["mixed_windows"] = (Server(UNPLANNED, windows=(1024, None)), skewed(FITS), False, False)
if since("0.10.0"):
    UNTOUCHED["fast_build"] = (Server(UNPLANNED), skewed(FITS), True, False)
if MLA_MODES:
    UNTOUCHED["mla_fits_a_graph"] = (Server("FULL", DEEPSEEK), skewed(FITS), False, True)


@pytest.mark.parametrize("case", UNTOUCHED)
def test_untouched_configurations_match_stock(case):
    server, batch, fast, planned = UNTOUCHED[case]
    (built,) = run(server, batch, fast=fast)
    (stock,) = run(server, batch, fast=fast, stock=True)
    assert bool(built.splits("scheduler")) == planned
    assert built.calls == stock.calls, "the native calls differ from stock's"
    assert torch.equal(built.output, stock.output)
    built.check_output()
