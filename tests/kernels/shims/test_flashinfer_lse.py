import torch

from backpatch_kernels import lse
from backpatch_kernels.shims.flashinfer_lse import natural


def test_a_transposed_view_becomes_contiguous_natural_log():
    ours = torch.tensor([[0.5, -torch.inf, 3.0], [-2.0, 0.0, 40.0]])
    converted = natural(lse.to_flashinfer(ours).T)
    torch.testing.assert_close(converted, ours.T)
    assert converted.is_contiguous()
