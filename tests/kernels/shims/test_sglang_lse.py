import math

import torch

from backpatch_kernels.shims.sglang_lse import with_natural_lse


def test_the_lse_is_converted_and_the_output_is_left_alone():
    out = torch.ones(1, 2, 8)
    base2 = torch.tensor([[3.0, -math.inf]])
    same, lse = with_natural_lse(lambda out, *, lse: (out, lse))(out, lse=base2)
    assert same is out
    torch.testing.assert_close(lse, torch.tensor([[math.log(8), -math.inf]]))


def test_an_output_of_two_tokens_is_not_taken_for_a_pair():
    out = torch.ones(2, 2, 8)
    assert with_natural_lse(lambda: out)() is out
