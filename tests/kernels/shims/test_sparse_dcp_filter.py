from unittest import mock

import pytest
import torch

from backpatch_kernels import dcp_filter
from backpatch_kernels.shims.sparse_dcp_filter import SlotConverter, workspace_lengths

PAGE = 4


def int32(values):
    return torch.tensor(values, dtype=torch.int32)


def shared_filter(request_ids, block_table, positions, **options):
    """The package's own filter, under the argument names of vLLM's."""
    slots, counts = dcp_filter(
        positions,
        request_ids,
        block_table,
        page_size=options["BLOCK_SIZE"],
        world_size=options["dcp_size"],
        rank=options["dcp_rank"],
        interleave=options["cp_kv_cache_interleave_size"],
        compact=options["compact_valid_to_front"],
    )
    return (slots, counts) if options["return_valid_counts"] else slots


def on_rank_1_of_2(positions, *, interleave=1, **options):
    convert = SlotConverter(mock.NonCallableMock(), shared_filter, world_size=2, rank=1)
    return convert(
        torch.arange(len(positions), dtype=torch.int32),
        int32([[7, 3], [5, 9], [2, 8]]),
        int32(positions),
        interleave=interleave,
        BLOCK_SIZE=PAGE,
        NUM_TOPK_TOKENS=4,
        **options,
    )


def test_without_dcp_the_stock_converter_gets_its_arguments_unchanged():
    stock = mock.Mock()
    convert = SlotConverter(stock, mock.NonCallableMock(), world_size=1, rank=0)
    result = convert("ids", "table", "positions", interleave=16, BLOCK_SIZE=64, other=True)
    stock.assert_called_once_with("ids", "table", "positions", BLOCK_SIZE=64, other=True)
    assert result is stock.return_value


@pytest.mark.parametrize(("interleave", "expected"), [(1, [-1, 28, -1, 13]), (2, [-1, -1, 28, 13])])
def test_other_ranks_positions_become_gaps(interleave, expected):
    assert on_rank_1_of_2([[0, 1, 2, 11]], interleave=interleave).tolist() == [expected]


def test_counted_slots_come_first():
    slots, counts = on_rank_1_of_2([[0, 1, 2, 11], [0, 2, 4, -1]], return_valid_counts=True)
    assert slots.tolist() == [[28, 13, -1, -1], [-1, -1, -1, -1]]
    assert counts.tolist() == [2, 0]


def test_prefills_index_the_workspace_and_decodes_the_cache():
    slots = on_rank_1_of_2(
        [[1, 9, 0, -1]] * 3,
        HAS_PREFILL_WORKSPACE=True,
        prefill_workspace_request_ids=int32([-1, 0, 1]),
        prefill_workspace_starts=int32([0, 8]),
    )
    assert slots.tolist() == [[28, 12, -1, -1], [0, 4, -1, -1], [8, 12, -1, -1]]


def test_without_dcp_the_workspace_holds_whole_sequences():
    lengths = int32([1, 9])
    assert workspace_lengths(lengths, PAGE, 1) is lengths


@pytest.mark.parametrize("world_size", [2, 4])
@pytest.mark.parametrize("interleave", [1, PAGE])
def test_the_workspace_is_the_fewest_pages_that_hold_any_ranks_share(world_size, interleave):
    lengths = torch.arange(40, dtype=torch.int32)
    rows = workspace_lengths(lengths, PAGE, world_size)
    assert rows.dtype == torch.int32
    for length, room in zip(lengths.tolist(), rows.tolist()):
        owners = torch.arange(length) // interleave % world_size
        largest_share = int(owners.bincount(minlength=1).max())
        assert room % PAGE == 0
        assert largest_share <= room < largest_share + PAGE
