"""Under DCP, real FlashAttention 3 accepts and can follow the plan of the release's builder."""

import pytest

from vllm_harness.flash_attention.batch import Batch, skewed
from vllm_harness.flash_attention.config import CAPTURE_SIZE, ONE_KV_HEAD, Server
from vllm_harness.flash_attention.step import run

pytestmark = pytest.mark.usefixtures("real_flash_attention")

ONE_LONG_DECODE = Batch((1, CAPTURE_SIZE - 1), (65536, CAPTURE_SIZE + 7))


@pytest.mark.parametrize("batch", [skewed(CAPTURE_SIZE), ONE_LONG_DECODE], ids=["skewed", "long"])
@pytest.mark.parametrize("batch_invariant", [False, True], ids=["default", "batch_invariant"])
def test_every_rank_gives_the_shared_kernels_answer(batch_invariant, batch):
    server = Server("default", ONE_KV_HEAD, ranks=2, batch_invariant=batch_invariant)
    for step in run(server, batch):
        step.check_output()
