"""DCP's merge ends in a reduce-scatter, which must also work where vLLM cannot drive NCCL."""

import functools
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

from backpatch_kernels import merge_states
from vllm_harness.comparison import expect_close, expect_stock_bits
from vllm_harness.excerpt import Excerpt
from vllm_harness.thread_group import Group
from vllm_harness.triton_ops.release import BUILD, STOCK
from vllm_harness.versions import since

FOLDER = "vllm.distributed.device_communicators"
FILES = ("base_device_communicator", "cuda_communicator", "pynccl", "pynccl_wrapper")
RANKS, TOKENS, HEADS, DIM = 2, 6, 4, 16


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


@functools.cache
def excerpt(root):
    settings = {"should_nccl_symm_mem_ag_rs": lambda: False}
    real = [f"{FOLDER}.{file}" for file in FILES]
    return Excerpt(root, real, {f"{FOLDER}.all_reduce_utils": settings})


def start_pynccl(switched_off, library):
    pynccl = excerpt(BUILD).module(f"{FOLDER}.pynccl")
    group = pynccl.StatelessProcessGroup()
    group.rank, group.world_size = 0, RANKS
    envs = SimpleNamespace(VLLM_DISABLE_PYNCCL=switched_off)
    with mock.patch.dict(vars(pynccl), envs=envs), mock.patch("ctypes.CDLL", library):
        return pynccl.PyNcclCommunicator(group, "cpu", library_path=str(library))


def parts():
    noise = torch.Generator().manual_seed(0)
    outs = torch.randn(RANKS, TOKENS, HEADS, DIM, generator=noise)
    return outs, torch.randn(RANKS, TOKENS, HEADS, generator=noise)


def merged(root, group, pynccl):
    """Each rank weighs its part, and gets the sum for its own heads."""
    kind = excerpt(root).module(f"{FOLDER}.cuda_communicator").CudaCommunicator
    communicator = kind.__new__(kind)
    vars(communicator).update(world_size=RANKS, device_group=None, pynccl_comm=pynccl)
    outs, lses = parts()
    weighted = outs * lses.softmax(0)[..., None]
    return torch.cat(group.run(lambda rank: communicator.reduce_scatter(weighted[rank], 1)), 1)


@pytest.fixture
def group():
    torch.use_deterministic_algorithms(True)  # so that unwritten memory holds NaN
    yield Group(RANKS)
    torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("cause", CAUSES)
def test_without_pynccl_the_ranks_still_merge(group, cause):
    pynccl = start_pynccl(*CAUSES[cause])
    with mock.patch("torch.distributed.reduce_scatter_tensor", group.reduce_scatter_tensor):
        expect_close("the merged output", merged(BUILD, group, pynccl), merge_states(*parts())[0])


def test_with_pynccl_the_calls_and_bits_are_those_of_stock(group):
    pynccl = SimpleNamespace(disabled=False, reduce_scatter=group.reduce_scatter_tensor)
    with mock.patch("torch.distributed.reduce_scatter_tensor") as through_torch:
        expect_stock_bits(merged(BUILD, group, pynccl), merged(STOCK, group, pynccl))
    assert not through_torch.called, "the build went round a PyNccl that works"
