import dataclasses

import pytest
import torch

from backpatch_kernels import merge_states, plan_splits, sparse_mla
from tests.kernels.cases import ints, make_batch
from tests.kernels.reference import assert_same_bits

MLA = {"heads": 16, "value_dim": 512, "processors": 132}


def test_splits_fill_the_device_and_no_more():
    splits = [plan_splits(tokens=tokens, **MLA).splits for tokens in (0, 1, 8, 64, 4096)]
    assert splits == [64, 64, 33, 4, 1]


def test_short_contexts_are_not_split():
    splits = [plan_splits(tokens=1, context_hint=keys, **MLA).splits for keys in (0, 200, 1024)]
    assert splits == [1, 1, 8]


def test_a_few_long_queries_need_more_splits_than_as_many_decodes():
    shape = {"tokens": 32, "heads": 32, "kv_heads": 8, "value_dim": 128, "processors": 132}
    assert (plan_splits(**shape).splits, plan_splits(batch=1, **shape).splits) == (1, 8)


def test_the_workspace_is_as_large_as_stated_and_fits_the_merge():
    plan = plan_splits(tokens=3, splits=5, **MLA)
    outs, lses = plan.workspace("cpu")
    assert outs.nbytes + lses.nbytes == plan.workspace_bytes
    assert merge_states(outs.zero_(), lses.zero_())[0].shape == (3, 16, 512)
    assert dataclasses.replace(plan, splits=1).workspace_bytes == 0


@pytest.mark.parametrize("change", [{"tokens": 1}, {"heads": 8}, {"value_dim": 16}], ids=str)
def test_a_plan_that_does_not_fit_raises(backend, change):
    batch = make_batch([5, 5])
    with pytest.raises(ValueError, match=r"plan: expected at most .* got 2 tokens with 4 heads"):
        batch.run(backend, plan=dataclasses.replace(batch.plan(), **change))


def test_a_plan_made_at_capture_serves_longer_contexts_and_fewer_tokens(backend):
    plan = plan_splits(tokens=8, heads=4, value_dim=32, context_hint=256, processors=132)
    assert plan.splits == 2
    make_batch([900, 3]).check(backend, plan=plan)


@pytest.mark.parametrize("mla", [False, True], ids=["grouped", "mla"])
def test_an_invariant_plan_gives_a_request_the_same_bits_in_any_batch(backend, mla):
    crowd = make_batch([40, 300, 0], [9, 1, 1], mla=mla, heads=2, kv_heads=1)
    alone = crowd.replace(
        q=crowd.q[9:10],
        block_table=crowd.block_table[1:2, :19],
        seq_lens=ints([300]),
        query_starts=None,
    )
    together = crowd.run(backend, plan=crowd.plan(batch_invariant=True, processors=1))
    apart = alone.check(backend, plan=alone.plan(batch_invariant=True, context_hint=300))
    assert_same_bits([part[9:10] for part in together], apart)


def test_an_invariant_plan_does_so_for_sparse_rows_too(backend):
    q, cache = torch.randn(2, 4, 576).half(), torch.randn(5, 64, 576).half()
    slots = torch.randint(320, (2, 150))

    def last_token(count):
        plan = plan_splits(tokens=count, heads=4, value_dim=512, batch_invariant=True)
        state = sparse_mla(q[-count:], cache, slots[-count:], scale=0.1, plan=plan, backend=backend)
        return [part[-1] for part in state]

    assert_same_bits(last_token(1), last_token(2))


def test_the_number_of_splits_does_change_bits_on_triton(backend):
    """Otherwise the tests of invariance would prove nothing."""
    batch = make_batch([300])
    one, three = (batch.run(backend, plan=batch.plan(splits=splits))[0] for splits in (1, 3))
    assert torch.equal(one, three) == (backend == "torch")
