import math
from types import SimpleNamespace

import pytest
import torch

from backpatch_kernels.shims.sglang_lse import by_head, with_natural_lse


def test_the_lse_is_converted_and_the_output_is_left_alone():
    out = torch.ones(1, 2, 8)
    base2 = torch.tensor([[3.0, -math.inf]])
    same, lse = with_natural_lse(lambda out, *, lse: (out, lse))(out, lse=base2)
    assert same is out
    torch.testing.assert_close(lse, torch.tensor([[math.log(8), -math.inf]]))


def test_an_output_of_two_tokens_is_not_taken_for_a_pair():
    out = torch.ones(2, 2, 8)
    assert with_natural_lse(lambda: out)() is out


@pytest.mark.parametrize("shape", [(3, 2, -1), (3, -1), (3, 1, -1), (6, -1)])
@pytest.mark.parametrize("cache_type", [torch.half, torch.float32])
def test_any_layout_is_given_by_head_in_the_queries_type(shape, cache_type):
    layer = SimpleNamespace(
        tp_q_head_num=2, tp_k_head_num=2, tp_v_head_num=2, head_dim=8, v_head_dim=4
    )
    q, k, v = (torch.arange(6 * dim).half().view(3, 2, dim) for dim in (8, 8, 4))
    cached = (each.to(cache_type).view(shape) for each in (k, v))
    torch.testing.assert_close(by_head(q.view(shape), *cached, layer), (q, k, v), rtol=0, atol=0)
