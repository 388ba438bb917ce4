"""Under DCP, real FlashAttention 3 accepts and can follow the plan of the release's builder.

An overrun of the workspace faults only if it reaches unmapped memory, so the last test's is long.
"""

import pytest

from vllm_harness.flash_attention.batch import Batch, skewed
from vllm_harness.flash_attention.config import CAPTURE_SIZE, ONE_KV_HEAD, Heads, Server
from vllm_harness.flash_attention.step import run

pytestmark = pytest.mark.usefixtures("real_flash_attention")

ONE_LONG_DECODE = Batch((1, CAPTURE_SIZE - 1), (65536, CAPTURE_SIZE + 7))


@pytest.mark.parametrize("batch", [skewed(CAPTURE_SIZE), ONE_LONG_DECODE], ids=["skewed", "long"])
@pytest.mark.parametrize("batch_invariant", [False, True], ids=["default", "batch_invariant"])
def test_every_rank_gives_the_shared_kernels_answer(batch_invariant, batch):
    server = Server("default", ONE_KV_HEAD, ranks=2, batch_invariant=batch_invariant)
    for step in run(server, batch):
        step.check_output()


@pytest.mark.parametrize("tokens", [256, 512])
def test_a_long_decode_beside_a_prefill_that_fills_a_graph(tokens):
    server = Server("default", Heads(16, 1, 128), ranks=2, capture_size=512)
    for step in run(server, Batch((1, tokens - 1), (65536, tokens + 7))):
        step.check_output()
