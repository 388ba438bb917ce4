"""DCP's merge ends in a reduce-scatter, which must also work where vLLM cannot drive NCCL."""

from types import SimpleNamespace
from unittest import mock

import pytest
import torch

from backpatch_kernels import merge_states
from vllm_harness.communicator import (
    RANKS,
    communicator,
    module,
    parts,
    start_pynccl,
    weighted_part,
)
from vllm_harness.comparison import expect_close, expect_stock_bits
from vllm_harness.thread_group import Group
from vllm_harness.triton_ops.release import BUILD, STOCK
from vllm_harness.versions import since


class OldLibrary:
    """NCCL before 2.29.7, such as the 2.28.9 of torch 2.11."""

    def __init__(self, _path):
        pass

    def __getattr__(self, name):
        if name in ("ncclCommSuspend", "ncclCommResume"):
            raise AttributeError(name)
        return mock.Mock()


CAUSES = {"no library": (False, mock.Mock(side_effect=OSError))}
if since("0.11.1"):
    CAUSES["VLLM_DISABLE_PYNCCL"] = (True, None)
if since("0.30.0"):
    CAUSES["an old library"] = (False, OldLibrary)


def disabled_pynccl(switched_off, library):
    group = SimpleNamespace(rank=0, world_size=RANKS)
    loader = module(BUILD, "pynccl_wrapper")
    with mock.patch.object(loader.ctypes, "CDLL", library):
        return start_pynccl(BUILD, group, "cpu", str(library), switched_off=switched_off)


def merged(root, group, pynccl):
    reduce_scatter = communicator(root, pynccl).reduce_scatter
    return torch.cat(group.run(lambda rank: reduce_scatter(weighted_part(rank), 1)), 1)


@pytest.fixture
def group():
    torch.use_deterministic_algorithms(True)  # so that unwritten memory holds NaN
    yield Group(RANKS)
    torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("cause", CAUSES)
def test_without_pynccl_the_ranks_still_merge(group, cause):
    pynccl = disabled_pynccl(*CAUSES[cause])
    with mock.patch("torch.distributed.reduce_scatter_tensor", group.reduce_scatter_tensor):
        expect_close("the merged output", merged(BUILD, group, pynccl), merge_states(*parts())[0])


def test_with_pynccl_the_calls_and_bits_are_those_of_stock(group):
    pynccl = SimpleNamespace(disabled=False, reduce_scatter=group.reduce_scatter_tensor)
    with mock.patch("torch.distributed.reduce_scatter_tensor") as through_torch:
        expect_stock_bits(merged(BUILD, group, pynccl), merged(STOCK, group, pynccl))
    assert not through_torch.called, "the build went round a PyNccl that works"
