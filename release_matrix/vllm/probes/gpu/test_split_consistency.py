"""With the split counts that the release's builder gives it, real FlashAttention 3 stays in bounds.

An overrun of the workspace faults only if it reaches unmapped memory. So these batches make it
hundreds of megabytes long: the workspace holds every token once for each split.
"""

import pytest

from vllm_harness.flash_attention.batch import Batch, skewed
from vllm_harness.flash_attention.config import CAPTURE_SIZE, DEEPSEEK, Server
from vllm_harness.flash_attention.release import since
from vllm_harness.flash_attention.step import run

pytestmark = pytest.mark.usefixtures("real_flash_attention")


def one_long_decode(prefills, shared_prefix=0):
    kv_lens = (32768, *[128] * prefills)
    return Batch((1, *[128] * prefills), tuple(shared_prefix + n for n in kv_lens), shared_prefix)


CASES = {"fits_a_graph": (Server("FULL"), skewed(CAPTURE_SIZE))}
for prefills in (4, 11):
    CASES[f"plain-{prefills}"] = Server("FULL"), one_long_decode(prefills)
    if since("0.10.1"):
        CASES[f"cascade-{prefills}"] = Server("FULL_AND_PIECEWISE"), one_long_decode(prefills, 256)
    if since("0.10.2"):
        CASES[f"mla-{prefills}"] = Server("FULL", DEEPSEEK), one_long_decode(prefills)


@pytest.mark.parametrize("case", CASES)
def test_a_skewed_batch_gives_the_shared_kernels_answer(case):
    (step,) = run(*CASES[case])
    assert step.full_graphs
    step.check_output()
