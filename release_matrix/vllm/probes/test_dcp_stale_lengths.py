"""Under DCP, a full CUDA graph of FlashAttention attends to each step's own context."""

import pytest
import torch

from vllm_harness.flash_attention.batch import Batch
from vllm_harness.flash_attention.config import ONE_KV_HEAD, Server
from vllm_harness.flash_attention.step import run

CAPTURED = Batch((1, 1, 1), (3, 3, 3))
LATER = Batch((1, 1, 1), (40, 7, 18))


@pytest.mark.parametrize(("mode", "ranks"), [("default", 2), ("FULL", 2), ("FULL_DECODE_ONLY", 4)])
def test_a_captured_decode_replays_on_new_requests(mode, ranks):
    for step in run(Server(mode, ONE_KV_HEAD, ranks=ranks), LATER, captured=CAPTURED):
        assert step.full_graphs
        step.check_output()


@pytest.mark.parametrize(("mode", "ranks"), [("PIECEWISE", 2), ("default", 1)])
def test_untouched_configurations_match_stock(mode, ranks):
    server = Server(mode, ONE_KV_HEAD, ranks=ranks)
    for built, stock in zip(run(server, LATER), run(server, LATER, stock=True)):
        assert built.calls == stock.calls, "the native calls differ from stock's"
        assert torch.equal(built.output, stock.output)
        built.check_output()
