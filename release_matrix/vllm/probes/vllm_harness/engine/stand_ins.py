"""What takes the place of NCCL and of CuteDSL, on a machine that cannot offer them."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

SHARED_CARD = (
    "NCCL, by gloo through host memory, as the ranks share one card; a CUDA graph is cut at each "
    "collective."
)
TORCH_TOP_K = "The indexer's CuteDSL merge of the ranks' top-k, by torch, as CuteDSL is absent."

_COLLECTIVES = (
    "all_gather_into_tensor",
    "all_reduce",
    "all_to_all_single",
    "reduce_scatter_tensor",
)


def share_one_card() -> None:
    """NCCL refuses two ranks on one card."""
    from vllm.distributed.device_communicators import base_device_communicator, cuda_communicator
    from vllm.platforms import current_platform

    # vLLM's portable communicator, under the name that its graph capture insists on.
    portable = base_device_communicator.DeviceCommunicatorBase
    cuda_communicator.CudaCommunicator = type("Portable", (portable,), {"ca_comm": None})
    type(current_platform).dist_backend = "gloo"
    for name in _COLLECTIVES:
        setattr(dist, name, _through_host(getattr(dist, name)))


def _through_host(collective: Callable[..., Any]) -> Callable[..., Any]:
    """Each of these collectives writes to its first argument."""
    from vllm.compilation.breakable_cudagraph import BreakableCUDAGraphCapture

    def run(*args: Any, async_op: bool = False, **options: Any) -> object:
        def exchange() -> None:
            on_host = [arg.cpu().contiguous() if isinstance(arg, Tensor) else arg for arg in args]
            collective(*on_host, **options)
            args[0].copy_(on_host[0])

        if capture := BreakableCUDAGraphCapture.current():
            capture.add_eager(exchange)
        else:
            exchange()
        return SimpleNamespace(wait=lambda: True) if async_op else None

    return run


def merge_top_k_in_torch() -> None:
    indexer: Any = import_module("vllm.model_executor.layers.sparse_attn_indexer")
    indexer._merge_dcp_topk_global = _merge_top_k


def _merge_top_k(
    logits: Tensor,
    chosen: Tensor,
    count: int,
    rank: int,
    ranks: int,
    interleave: int,
    row_starts: Tensor | None = None,
) -> None:
    """Replace the rank's best positions in its shard by the group's best in the whole sequence."""
    from vllm.distributed import get_dcp_group

    assert interleave == 1
    valid = chosen >= 0
    scores = torch.full(chosen.shape, -torch.inf, device=chosen.device)
    if logits.shape[1]:
        columns = chosen if row_starts is None else chosen + row_starts[:, None]
        scores = logits.gather(1, columns.where(valid, 0).long()).where(valid, scores)
    positions = (chosen * ranks + rank).where(valid, -1)
    best = get_dcp_group().all_gather(scores, dim=1).topk(count).indices
    chosen.copy_(get_dcp_group().all_gather(positions, dim=1).gather(1, best))
