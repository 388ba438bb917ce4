"""Under DCP, a rank that holds none of a request's keys adds nothing to its output.

Each rank runs TRITON_MLA's kernels on its shard, which give NaN for an empty one, and then one of
the release's two merges.
"""

from dataclasses import replace
from unittest import mock

import pytest
import torch

from vllm_harness.comparison import expect_close, expect_stock_bits
from vllm_harness.thread_group import Group
from vllm_harness.triton_ops.decode import small_decode
from vllm_harness.triton_ops.release import BUILD, STOCK, ops
from vllm_harness.versions import since

MERGES = {"ag_rs": ("common", "cp_lse_ag_out_rs")}
if since("0.18.0"):
    MERGES["a2a"] = ("dcp_alltoall", "dcp_a2a_lse_reduce")
either_merge = pytest.mark.parametrize("comm", MERGES)


def shard(decode, rank, ranks):
    lengths = (decode.seq_lens - rank + ranks - 1) // ranks
    return replace(decode, cache=decode.cache[:, rank::ranks].contiguous(), seq_lens=lengths)


def merged(results, comm, root=BUILD):
    file, function = MERGES[comm]
    merge, group = getattr(ops(file, root), function), Group(len(results))
    with mock.patch("torch.distributed.all_to_all_single", group.all_to_all_single):
        heads = group.run(lambda rank: merge(*map(torch.clone, results[rank]), group))
    return torch.cat(heads, dim=1).cpu()


def attend(decode, ranks):
    return [shard(decode, rank, ranks).launcher(BUILD)() for rank in range(ranks)]


@either_merge
@pytest.mark.parametrize(("length", "ranks"), [(1, 2), (3, 4)])
def test_a_request_shorter_than_the_group(comm, length, ranks):
    decode = small_decode(ranks, [length])
    expect_close("the output", merged(attend(decode, ranks), comm), decode.expected()[0])


@either_merge
def test_with_keys_on_every_rank_the_bits_are_those_of_stock(comm):
    decode = small_decode(2, [7])
    results = attend(decode, 2)
    built = merged(results, comm)
    expect_close("the output", built, decode.expected()[0])
    expect_stock_bits(built, merged(results, comm, STOCK))
