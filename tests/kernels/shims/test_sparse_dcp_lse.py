import pytest
import torch

from backpatch_kernels import pack_fp8_rows, sparse_mla
from backpatch_kernels.flashmla import flash_mla_sparse_fwd, flash_mla_with_kvcache
from backpatch_kernels.shims.sparse_dcp_lse import Rows, from_decode, prefill

SCALE = 0.1
# The second token's positions are all on other ranks.
SLOTS = torch.tensor([[3, 9, -1], [-1, -1, -1], [0, 1, 15], [4, -1, -1]], dtype=torch.int32)


def draw(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(len(shape))).bfloat16()


def assert_mergeable(rows, expected):
    torch.testing.assert_close((rows.out, rows.lse), expected)
    assert rows.out.is_contiguous()
    assert rows.lse.is_contiguous()
    assert rows.lse[1].isneginf().all()


@pytest.mark.parametrize(
    ("heads", "multiple", "padded"), [(16, 64, 64), (64, 64, 64), (96, 64, 128), (64, 128, 128)]
)
def test_prefill_pads_the_heads_and_returns_their_lse(heads, multiple, padded):
    q, kv = draw(4, heads, 576), draw(16, 576)[:, None]

    def kernel(q, *args, **kwargs):
        assert q.shape[1] == padded
        return flash_mla_sparse_fwd(q, *args, **kwargs)

    counts = (SLOTS >= 0).sum(1, dtype=torch.int32)
    rows = prefill(kernel, q, kv, SLOTS, counts, scale=SCALE, head_multiple=multiple)
    assert_mergeable(rows, sparse_mla(q, kv, SLOTS, scale=SCALE))


@pytest.mark.parametrize("batch", [1, 2, 4])
@pytest.mark.parametrize("heads", [2, 64])
def test_a_decode_lse_is_trimmed_and_put_in_token_order(batch, heads):
    q, cache = draw(4, 64, 576), pack_fp8_rows(draw(16, 576)).view(2, 8, -1)
    slots = SLOTS.unflatten(0, (batch, -1))
    out, lse = flash_mla_with_kvcache(
        q.unflatten(0, (batch, -1)),
        cache[:, :, None],
        block_table=None,
        cache_seqlens=None,
        head_dim_v=512,
        tile_scheduler_metadata=None,
        softmax_scale=SCALE,
        is_fp8_kvcache=True,
        indices=slots,
    )
    rows = from_decode(out[:, :, :heads], lse, slots)
    assert_mergeable(rows, sparse_mla(q[:, :heads], cache, SLOTS, scale=SCALE))


def test_an_unowned_row_is_cleared_whatever_the_kernel_left_in_it():
    rows = from_decode(torch.full((1, 4, 2, 8), torch.nan), torch.full((1, 2, 4), torch.nan), SLOTS)
    assert rows.out[1].eq(0).all()
    assert rows.lse[1].isneginf().all()
    assert rows.out[[0, 2, 3]].isnan().all()


def test_no_value_is_read_on_the_host():
    """Meta tensors have no values, and a CUDA graph's capture may not read any."""
    q, slots = torch.empty(4, 16, 576, device="meta"), SLOTS.to("meta")

    def kernel(q, *args, **kwargs):
        return q[..., :512], q[..., 0], q[..., 0]

    assert prefill(kernel, q, q, slots, None, scale=1, head_multiple=64).lse.shape == (4, 16)
    assert from_decode(q[None], q.new_empty(1, 64, 4), slots).lse.shape == (4, 16)


def test_rows_are_filled_by_slices():
    rows = Rows.empty(draw(3, 2, 576), 4, with_lse=True)
    rows[:1] = Rows(torch.full((1, 2, 4), 1.0), torch.full((1, 2), 0.1))
    rows[1:] = Rows(torch.full((2, 2, 4), 2.0), torch.full((2, 2), 0.2))
    assert rows.out[:, 0, 0].tolist() == [1, 2, 2]
    assert torch.equal(rows.lse[:, 0], torch.tensor([0.1, 0.2, 0.2]))


def test_without_dcp_a_missing_lse_is_fine():
    rows = Rows.empty(draw(1, 2, 576), 4, with_lse=False)
    rows[:] = Rows(torch.ones(1, 2, 4))
    assert rows.lse is None
    assert rows.out.eq(1).all()


def test_under_dcp_a_missing_lse_is_explained():
    with pytest.raises(RuntimeError, match="FlashMLA returned no LSE"):
        from_decode(torch.ones(1, 4, 2, 8), None, SLOTS)
