import pytest

from backpatch_kernels.shims.vllm_interleave import checked_interleave


def test_every_groups_kernel_block_must_hold_whole_runs():
    assert checked_interleave(16, 2, [64, 16]) == 16
    with pytest.raises(ValueError, match="block size, 16, but it is 64"):
        checked_interleave(64, 2, [64, 16])


def test_without_dcp_any_interleave_passes():
    assert checked_interleave(64, 1, [16]) == 64
