"""Attention over a cached prefix, merged chunk by chunk, must equal attention in one piece."""

import pytest
import torch

from sglang_harness.release import release_is
from sglang_harness.step import Step

BACKENDS = ["flashinfer", "trtllm_mla"] if release_is(">=0.5.2") else ["flashinfer"]
STEPS = {
    "one-chunk": Step(prefix_lens=[40], new_lens=[2], chunk_len=64),
    # The second request has nothing in the last two chunks, and the third has no prefix.
    "three-chunks": Step(prefix_lens=[37, 9, 0], new_lens=[2, 1, 1], chunk_len=16),
}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("step", STEPS)
def test_merged_chunks_equal_attention_in_one_piece(backend, step):
    error = (STEPS[step].run(backend) - STEPS[step].expected()).abs().max().item()
    assert error < 4e-3, f"the merged output differs from paged_attention by {error:.3g}"


if release_is(">=0.5.4.post1"):

    def test_attention_that_merges_nothing_is_untouched():
        step = STEPS["one-chunk"]
        assert torch.equal(step.run_in_one_shot(), step.expected())
