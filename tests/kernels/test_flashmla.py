import math

import pytest
import torch

from backpatch_kernels import pack_fp8_rows, unpack_fp8_rows
from backpatch_kernels.flashmla import (
    flash_mla_sparse_fwd,
    flash_mla_with_kvcache,
    get_mla_metadata,
)
from tests.kernels import reference
from tests.kernels.cases import ints, make_batch

DEFAULT_SCALE = 576**-0.5


def assert_decoded(result, expected):
    """FlashMLA's ``out [b, s, h, 512]`` and ``lse [b, h, s]``, where an empty row has +inf."""
    out, lse = result
    assert (lse != -math.inf).all()
    assert lse.is_contiguous()
    ours = lse.mT.flatten(0, 1).nan_to_num(posinf=-math.inf).contiguous()
    reference.assert_matches((out.flatten(0, 1), ours), expected, torch.bfloat16)


def test_sparse_prefill(backend):
    q, kv = torch.randn(3, 4, 576).bfloat16(), torch.randn(20, 1, 576).bfloat16()
    kv[7] = math.nan
    indices = ints([[[3, -1, 20, 9, 7]], [[7, 7, 7, 7, 7]], [[0, 1, 2, 19, 4]]])
    buffer = torch.empty(3, 4, 512).bfloat16()
    out, max_logits, lse = flash_mla_sparse_fwd(
        q=q,
        kv=kv,
        indices=indices,
        sm_scale=0.05,
        d_v=512,
        topk_length=ints([4, 0, 5]),
        out=buffer,
        backend=backend,
    )
    assert out is buffer
    counted = indices[:, 0].where(indices[:, 0] != 7, -1)
    assert_decoded((out[:, None], lse[..., None]), reference.sparse(q, kv, counted, 0.05))
    logits = q.double() @ kv[:, 0].double().T * 0.05
    listed = torch.stack([torch.isin(torch.arange(20), row) for row in counted])[:, None]
    expected = logits.where(listed, -math.inf).amax(2)
    torch.testing.assert_close(max_logits, expected.float(), atol=1e-4, rtol=0)


def test_a_sink_scales_the_output_but_not_the_lse(backend):
    q, kv = torch.randn(2, 3, 576).bfloat16(), torch.randn(4, 1, 576).bfloat16()
    indices, sink = ints([[[0, 1, 3]], [[-1, -1, -1]]]), torch.tensor([1.5, math.inf, -math.inf])
    out, _, lse = flash_mla_sparse_fwd(q, kv, indices, 0.05, 512, sink, backend=backend)
    plain, plain_lse = reference.sparse(q, kv, indices[:, 0], 0.05)
    plain[0] *= (plain_lse[0].exp() / (plain_lse[0].exp() + sink.exp()))[:, None]
    assert_decoded((out[:, None], lse[..., None]), (plain, plain_lse))


@pytest.mark.parametrize(("length", "causal"), [(1, False), (2, False), (2, True)])
def test_dense_decode(backend, length, causal):
    batch = make_batch([21, 0, 1], [length] * 3, mla=True)
    tables = batch.block_table, batch.seq_lens
    metadata = get_mla_metadata(batch.seq_lens, length * 4, 1)
    q = batch.q.view(3, length, 4, 576)
    result = flash_mla_with_kvcache(
        q, batch.k_cache, *tables, 512, *metadata, causal=causal, backend=backend
    )
    expected = reference.paged(
        *(batch.q, batch.k_cache, batch.values, *tables),
        scale=DEFAULT_SCALE,
        query_starts=batch.query_starts,
        causal=causal,
    )
    assert_decoded(result, expected)


@pytest.mark.parametrize("extra", [False, True], ids=["one cache", "two caches"])
def test_sparse_fp8_decode(backend, extra):
    q, caches = torch.randn(2, 2, 3, 576).bfloat16(), pack_fp8_rows(torch.randn(4, 8, 1, 576))
    indices = ints([[[0, 15, 3], [-1, -1, 3]], [[9, -1, 2], [4, 5, 6]]])
    slots = ints([[0, 15, -1, 17], [-1, -1, -1, -1], [9, -1, 2, -1], [4, 5, 6, -1]])
    second = {
        "extra_k_cache": caches[2:],
        "extra_indices_in_kvcache": ints([[[1], [-1]], [[2], [3]]]),
        "extra_topk_length": ints([1, 0]),
    }
    result = flash_mla_with_kvcache(
        q=q,
        k_cache=caches[:2].view(torch.float8_e4m3fn),
        block_table=None,
        cache_seqlens=None,
        head_dim_v=512,
        tile_scheduler_metadata=get_mla_metadata()[0],
        softmax_scale=0.05,
        is_fp8_kvcache=True,
        indices=indices,
        topk_length=ints([2, 3]),
        backend=backend,
        **(second if extra else {}),
    )
    rows = unpack_fp8_rows(caches[: 4 if extra else 2, :, 0])
    assert_decoded(result, reference.sparse(q.flatten(0, 1), rows, slots, 0.05))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"head_dim_v": 576}, "head_dim_v: expected 512, got 576"),
        ({"block_table": None}, "block_table: expected a tensor, got NoneType"),
        ({"is_fp8_kvcache": True}, r"k_cache: expected shape \[.*row=656\], got \[1, 4, 1, 576\]"),
        ({"topk_length": ints([1])}, "topk_length: expected it to be unset without indices"),
        ({"indices": ints([[[0]]]), "causal": True}, "causal: .* with indices, got True"),
        ({"extra_topk_length": ints([1])}, "extra_topk_length: .* without extra_k_cache"),
        ({"out": torch.empty(1, 2, 512)}, r"out: expected shape \[b=1, s=1, h=2, dim=512\]"),
    ],
)
def test_what_it_cannot_honour_is_refused(change, message):
    arguments = {
        "q": torch.zeros(1, 1, 2, 576),
        "k_cache": torch.zeros(1, 4, 1, 576),
        "block_table": ints([[0]]),
        "cache_seqlens": ints([1]),
        "head_dim_v": 512,
        "tile_scheduler_metadata": None,
    }
    with pytest.raises((TypeError, ValueError), match=message):
        flash_mla_with_kvcache(**{**arguments, **change})
