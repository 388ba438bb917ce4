"""The balanced schedule: right for any number of programs, even, and with a small workspace."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from backpatch_kernels import flashmla
from backpatch_kernels.triton_backend import compiled
from tests.kernels.cases import ints, make_batch, seeded
from tests.kernels.reference import assert_same_bits
from tests.kernels.test_attention_sparse import check, make_inputs


@pytest.fixture
def with_processors(backend, change_choice):
    if backend == "torch":
        pytest.skip("torch computes each request alone")
    return lambda count: change_choice("compiled", "count_processors", lambda _: count)


@seeded(10)
@given(
    requests=st.lists(st.tuples(st.integers(0, 700), st.integers(0, 40)), min_size=1, max_size=4),
    heads=st.sampled_from([(3, 1), (10, 2), (4, 4)]),
    window=st.sampled_from([None, 200]),
    processors=st.integers(1, 7),
)
def test_any_number_of_programs_gives_the_result(
    backend, with_processors, requests, heads, window, processors
):
    with_processors(processors)
    batch = make_batch(*zip(*requests), heads=heads[0], kv_heads=heads[1])
    batch.check(backend, window=window)


def test_more_requests_than_are_measured_at_once(backend, with_processors):
    with_processors(2)
    lengths = [0] * 280 + [900] + [0] * 3
    make_batch(lengths, [int(length > 0) for length in lengths], kv_heads=1).check(backend)


def test_a_job_in_more_parts_than_are_joined_at_once(backend, with_processors):
    with_processors(36)
    make_batch([4800], kv_heads=1, page=64).check(backend)


@pytest.mark.parametrize("size", [2.0**100, 2.0**-100])
def test_parts_hold_values_of_any_size(backend, with_processors, size):
    with_processors(2)
    batch = make_batch([600], kv_heads=1, page=64)
    out, lse = batch.replace(v_cache=batch.v_cache * size).run(backend)
    assert_same_bits((out / size, lse), batch.check(backend))


@pytest.mark.filterwarnings("ignore:invalid value")  # From the interpreter's numpy.
def test_an_infinite_value_leaves_no_wrong_number_beside_it(backend, with_processors):
    with_processors(2)
    batch = make_batch([600], kv_heads=1, page=64)
    batch.v_cache[batch.block_table[0, 0], 0, 0, 0] = torch.inf
    out, _ = batch.run(backend)
    right = torch.isclose(out.double(), batch.exact()[0], atol=0.01)
    assert (right | out.isnan()).all()


def test_sparse_rows_that_are_cut_keep_their_largest_logit(backend, with_processors):
    with_processors(2)
    slots = torch.randint(-9, 320, (3, 500), dtype=torch.int32)
    q, cache = make_inputs(slots, False)
    check(q, cache, slots, backend)
    rows = cache.view(-1, 1, 576)
    _, peaks, _ = flashmla.flash_mla_sparse_fwd(q, rows, slots[:, None], 0.1, backend=backend)
    logits = torch.einsum("thd,tkd->thk", q.float(), rows[slots.long(), 0].float()) * 0.1
    expected = logits.where((slots >= 0)[:, None], -torch.inf).amax(2)
    torch.testing.assert_close(peaks, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("starts", [[0, 9, 2, 5], [3, 3, 3, 3], [-4, 99, 99, 0]])
def test_offsets_that_do_not_rise_end_and_stay_in_bounds(backend, with_processors, starts):
    with_processors(2)
    batch = make_batch([300, 200, 100], [2, 2, 2]).replace(query_starts=ints(starts))
    whole = torch.full((18, 4, 32), 7.0, dtype=batch.q.dtype)
    batch.run(backend, out=whole[6:12])
    assert (whole[:6] == 7).all()
    assert (whole[12:] == 7).all()


@pytest.fixture
def workspaces(monkeypatch):
    """Each launch's workspace, filled with NaN before the attention kernel runs."""
    seen, launch = [], compiled.Repeated.launch

    def record(kernel, grid, tensors, numbers):
        if len(tensors) > 4:
            seen.append(tensors[6].fill_(torch.nan).view(grid[0], -1))
        launch(kernel, grid, tensors, numbers)

    monkeypatch.setattr(compiled.Repeated, "launch", record)
    return seen


def test_a_long_request_among_short_ones_is_shared_by_most(backend, with_processors, workspaces):
    with_processors(4)
    make_batch([4000, 30, 9, 70], kv_heads=1, page=64).check(backend)
    (cells,) = workspaces
    wrote_a_part = cells[:, 32:].isfinite().any(1)
    assert wrote_a_part.sum() >= 0.75 * len(cells)


def test_the_workspace_does_not_grow_with_the_batch(backend, with_processors, workspaces):
    with_processors(2)
    for requests in (1, 20):
        make_batch([3] * requests, kv_heads=1).run(backend)
    assert workspaces[0].shape == workspaces[1].shape
