"""With FlashInfer's kernels and sgl_kernel's merge, chunks must equal attention in one piece.

The TRT-LLM back end is left to the CPU probe: its kernel needs Blackwell.
"""

from importlib import metadata

import pytest

from sglang_harness.release import release_is
from sglang_harness.step import HEADS, Step

STEPS = {
    "short": Step(prefix_lens=[40], new_lens=[2], chunk_len=64),
    # The shortest prefix that takes this path by default.
    "one-chunk": Step(prefix_lens=[8192], new_lens=[200], chunk_len=8192),
    # The second request has nothing in the last two chunks, and the third has no prefix.
    "three-chunks": Step(prefix_lens=[5000, 900, 0], new_lens=[130, 1, 70], chunk_len=2048),
}
TOLERANCE = 0.015  # each part and each merge is rounded to bf16, by up to 0.4%


def worst_relative_error(out, expected):
    """Of any token and head. A long context's outputs are too small for an absolute bound."""
    out, expected = (each.float().unflatten(1, (HEADS, -1)) for each in (out, expected))
    return ((out - expected).norm(dim=-1) / expected.norm(dim=-1)).max().item()


@pytest.mark.parametrize("step", STEPS)
def test_merged_chunks_equal_attention_in_one_piece(step, record_property):
    error = worst_relative_error(STEPS[step].run("flashinfer"), STEPS[step].expected())
    record_property("measured", f"{step}: {error:.2%} from paged_attention, with {merge_library()}")
    assert error < TOLERANCE, f"the merged output differs from paged_attention by {error:.1%}"


def merge_library():
    """The distribution was renamed, so the series cannot require it by name."""
    names = ("sglang-kernel", "sgl-kernel")
    found = (each for name in names for each in metadata.distributions(name=name))
    return next((f"{each.name} {each.version}" for each in found), "sgl_kernel")


if release_is(">=0.5.4.post1"):

    def test_attention_that_merges_nothing_is_right():
        step = STEPS["three-chunks"]
        assert worst_relative_error(step.run_in_one_shot(), step.expected()) < TOLERANCE
