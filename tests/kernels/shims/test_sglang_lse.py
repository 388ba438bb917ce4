import math
from types import SimpleNamespace

import pytest
import torch

from backpatch_kernels.shims.sglang_lse import by_head, with_natural_lse

LAYER = SimpleNamespace(tp_q_head_num=2, tp_k_head_num=2, tp_v_head_num=2, head_dim=8, v_head_dim=4)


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
    q, k, v = (torch.arange(6 * dim).half().view(3, 2, dim) for dim in (8, 8, 4))
    cached = (each.to(cache_type).view(shape) for each in (k, v))
    torch.testing.assert_close(by_head(q.view(shape), *cached, LAYER), (q, k, v), rtol=0, atol=0)


@pytest.mark.parametrize("shape", [(3, 16), (3, 1, 16), (3, 2, 8)])
def test_keys_and_values_by_head_do_not_vouch_for_the_queries(shape):
    q, k, v = torch.ones(shape), torch.ones(5, 2, 8), torch.ones(5, 2, 4)
    assert [each.shape for each in by_head(q, k, v, LAYER)] == [(3, 2, 8), (5, 2, 8), (5, 2, 4)]
