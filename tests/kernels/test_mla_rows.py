import struct

import torch

from backpatch_kernels import pack_fp8_rows, unpack_fp8_rows


def test_the_bytes_are_where_flashmla_reads_them():
    latent = torch.tensor([448.0, -896.0, 112.0, 1792.0]).repeat_interleave(128)
    packed = bytes(pack_fp8_rows(torch.cat([latent, torch.full((64,), 1.5)])).tolist())
    assert packed[:512] == b"\x7e" * 128 + b"\xfe" * 128 + b"\x7e" * 256
    assert struct.unpack("<4f", packed[512:528]) == (1, 2, 0.25, 4)
    assert packed[528:] == b"\xc0\x3f" * 64


def test_a_round_trip_is_within_fp8_rounding():
    torch.manual_seed(0)
    rows = torch.randn(3, 576, 5).mT.bfloat16().float()
    rows[0, 0, :128] = 0
    back = unpack_fp8_rows(pack_fp8_rows(rows), torch.float32)
    torch.testing.assert_close(back, rows, rtol=2**-4, atol=1e-5)
    assert torch.equal(back[..., 512:], rows[..., 512:])
