"""The release's CUDA communicator and its binding of NCCL, without the rest of vLLM."""

from __future__ import annotations

import functools
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from .excerpt import Excerpt, Members

RANKS, TOKENS, HEADS, DIM = 2, 6, 4, 16

_FOLDER = "vllm.distributed.device_communicators"
_FILES = ("base_device_communicator", "cuda_communicator", "pynccl", "pynccl_wrapper")


@functools.cache
def module(root: str, file: str) -> Any:
    return _excerpt(root).module(f"{_FOLDER}.{file}")


@functools.cache
def _excerpt(root: str) -> Excerpt:
    streams = {"current_stream": torch.cuda.current_stream}
    members: Members = {
        f"{_FOLDER}.all_reduce_utils": {"should_nccl_symm_mem_ag_rs": lambda: False},
        "vllm.distributed.utils": {"StatelessProcessGroup": SimpleNamespace},
        **dict.fromkeys(["vllm.utils", "vllm.utils.torch_utils"], streams),
    }
    return Excerpt(root, [f"{_FOLDER}.{file}" for file in _FILES], members)


def start_pynccl(root: str, group: Any, device: str, library: str, *, switched_off: bool) -> Any:
    pynccl = module(root, "pynccl")
    with mock.patch.dict(vars(pynccl), envs=SimpleNamespace(VLLM_DISABLE_PYNCCL=switched_off)):
        return pynccl.PyNcclCommunicator(group, device, library_path=library)


def communicator(root: str, pynccl: Any) -> Any:
    """On torch's default group. Its constructor, which needs a whole engine, has not run."""
    built = object.__new__(module(root, "cuda_communicator").CudaCommunicator)
    vars(built).update(world_size=RANKS, device_group=None, pynccl_comm=pynccl)
    return built


def parts() -> tuple[Tensor, Tensor]:
    """Each rank's attention over its own keys, and the LSE of that."""
    noise = torch.Generator().manual_seed(0)
    outs = torch.randn(RANKS, TOKENS, HEADS, DIM, generator=noise)
    return outs, torch.randn(RANKS, TOKENS, HEADS, generator=noise)


def weighted_part(rank: int) -> Tensor:
    """The ranks' sum is the merged output, and each of them keeps that of its own heads."""
    outs, lses = parts()
    return outs[rank] * lses.softmax(0)[rank, ..., None]
