"""Under DCP, a real CUDA graph of FlashAttention 3 attends to each step's own context."""

import pytest

from vllm_harness.engine.flash_attention_3 import stand_in_note
from vllm_harness.flash_attention.batch import Batch
from vllm_harness.flash_attention.config import ONE_KV_HEAD, Server
from vllm_harness.flash_attention.graph import CapturedDecode, use_real_kernels

CAPTURED = Batch((1, 1, 1), (5, 5, 5))
LATER = Batch((1, 1, 1), (200, 7, 18))


@pytest.fixture(autouse=True)
def _real_kernels(record_property):
    version = use_real_kernels()
    if version is None:
        pytest.skip("no vLLM's FlashAttention 3 loads with this torch")
    if note := stand_in_note(version):
        record_property("stood_in", note)


# Stock passes the second, which shows that its failure is not the capture's doing.
@pytest.mark.parametrize("captured", [CAPTURED, LATER], ids=["new requests", "the same requests"])
@pytest.mark.parametrize(("mode", "ranks"), [("default", 2), ("FULL_DECODE_ONLY", 4)])
def test_a_captured_decode_replays(mode, ranks, captured):
    server = Server(mode, ONE_KV_HEAD, ranks=ranks)
    for step in CapturedDecode(server, LATER, captured=captured).run():
        assert step.full_graphs
        step.check_output()
