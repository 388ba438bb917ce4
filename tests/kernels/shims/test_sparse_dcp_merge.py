from types import SimpleNamespace

import pytest
import torch

from backpatch_kernels.shims.sparse_dcp_merge import merged_requests, with_fallback


def two_decodes_and_a_prefill(**extra):
    return SimpleNamespace(
        num_reqs=3,
        num_decodes=2,
        num_decode_tokens=2,
        query_start_loc=torch.tensor([0, 1, 2, 7]),
        **extra,
    )


@pytest.mark.parametrize(
    ("rows", "lengths", "offsets"), [(2, [9, 1], [0, 1, 2]), (7, [9, 1, 30], [0, 1, 2, 7])]
)
def test_a_sparse_batch_covers_exactly_the_rows_that_are_merged(rows, lengths, offsets):
    metadata = two_decodes_and_a_prefill(seq_lens=torch.tensor([9, 1, 30]))
    assert [part.tolist() for part in merged_requests(metadata, rows)] == [lengths, offsets]


def test_a_dense_batch_keeps_its_rank_local_lengths():
    local = torch.tensor([4, 0])
    metadata = two_decodes_and_a_prefill(decode=SimpleNamespace(seq_lens=local))
    lengths, offsets = merged_requests(metadata, 2)
    assert lengths is local
    assert offsets.tolist() == [0, 1, 2]


@pytest.mark.parametrize(("tokens", "chosen"), [(1, "direct"), (8, "direct"), (9, "general")])
def test_a_batch_falls_back_only_beyond_the_capacity(tokens, chosen):
    exchange = with_fallback(
        lambda rows, lse, *, base_e: ("direct", len(rows), lse, base_e),
        lambda rows, lse, *, base_e: ("general", len(rows), lse, base_e),
        8,
    )
    assert exchange(torch.empty(tokens, 2), "lse", base_e=True) == (chosen, tokens, "lse", True)
