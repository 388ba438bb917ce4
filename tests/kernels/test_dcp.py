import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from backpatch_kernels import dcp_filter, merge_states, sparse_mla
from tests.kernels import reference
from tests.kernels.cases import GARBAGE, ints, seeded


def deal(count, world_size, interleave, rank):
    """The positions that a rank holds, in the order in which it stores them."""
    runs = torch.arange(count).split(interleave)
    return [position for run in runs[rank::world_size] for position in run.tolist()]


@seeded(30)
@given(
    world_size=st.sampled_from([1, 2, 3, 8]),
    rank=st.integers(0, 7),
    interleave=st.sampled_from([1, 3, 16]),
    page=st.sampled_from([1, 5, 64]),
    k=st.sampled_from([0, 1, 37, 1024, 2500]),
    compact=st.booleans(),
    dtype=st.sampled_from([torch.int32, torch.int64]),
)
def test_matches_dealing_the_positions(
    backend, world_size, rank, interleave, page, k, compact, dtype
):
    rank %= world_size
    table = torch.randperm(14, dtype=torch.int32).view(7, 2).T
    count = 7 * page * world_size + 40  # Some positions are past the table.
    positions = torch.randint(-3, count, (k, 3), dtype=dtype).T
    requests = [1, 0, 1]
    layout = {"page_size": page, "world_size": world_size, "rank": rank, "interleave": interleave}
    slots, counts = dcp_filter(
        positions, ints(requests), table, compact=compact, backend=backend, **layout
    )

    assert (slots.dtype, counts.dtype) == (dtype, torch.int32)
    for token, request in enumerate(requests):
        stored = [number * page + at for number in table[request].tolist() for at in range(page)]
        slot_of = dict(zip(deal(count, world_size, interleave, rank), stored))
        expected = [slot_of.get(position, -1) for position in positions[token].tolist()]
        if compact:
            expected.sort(key=lambda slot: slot == -1)
        assert slots[token].tolist() == expected
        assert counts[token] == k - expected.count(-1)


@pytest.mark.parametrize(
    ("request_id", "table"),
    [(-1, [[3]]), (1, [[3]]), (0, [[-1]]), (0, [[]]), (0, [[GARBAGE]])],
    ids=["padding token", "unknown request", "unmapped page", "no columns", "slot past int32"],
)
def test_what_has_no_slot_is_dropped(backend, request_id, table):
    layout = {"page_size": 4, "world_size": 1, "rank": 0}
    slots, counts = dcp_filter(
        ints([[0, 1]]), ints([request_id]), ints(table), backend=backend, **layout
    )
    assert (slots.tolist(), counts.tolist()) == ([[-1, -1]], [0])


def test_int64_slots_past_2_to_the_31(backend):
    layout = {"page_size": 64, "world_size": 2, "rank": 1}
    slots, _ = dcp_filter(
        torch.tensor([[7]]), ints([0]), ints([[2**30]]), backend=backend, **layout
    )
    assert slots.item() == 2**36 + 3


def test_no_tokens(backend):
    layout = {"page_size": 4, "world_size": 2, "rank": 0}
    slots, counts = dcp_filter(ints([[0]])[:0], ints([]), ints([[0]]), backend=backend, **layout)
    assert (slots.shape, counts.shape) == ((0, 1), (0,))


def test_sharded_attention_when_a_rank_holds_no_token(backend):
    q, rows = torch.randn(2, 4, 576).half(), torch.randn(10, 576).half()
    positions = ints([[9, 0, 5, -1, 4], [1, 2, -1, -1, 0]])
    states = []
    for rank in range(4):
        held = deal(10, 4, 4, rank)
        shard = torch.full((1, 4, 576), torch.nan).half()
        shard[0, : len(held)] = rows[held]
        layout = {"page_size": 4, "world_size": 4, "rank": rank, "interleave": 4}
        slots, counts = dcp_filter(positions, ints([0, 0]), ints([[0]]), backend=backend, **layout)
        states.append(sparse_mla(q, shard, slots, scale=0.05, backend=backend))
    assert counts.tolist() == [0, 0]
    merged = merge_states(*map(torch.stack, zip(*states)), backend=backend)
    reference.assert_matches(merged, reference.sparse(q, rows[None], positions, 0.05), q.dtype)
