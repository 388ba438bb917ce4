"""What takes the place of several cards and of CuteDSL, on a machine that cannot offer them."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest import mock

import torch
import torch.distributed as dist
from torch import Tensor

_COLLECTIVES = (
    "all_gather_into_tensor",
    "all_reduce",
    "all_to_all_single",
    "reduce_scatter_tensor",
)


def inspect_models_in_process() -> None:
    """vLLM would import itself again in a subprocess, only to inspect the model's class."""
    registry: Any = import_module("vllm.model_executor.models.registry")
    registry._run_in_subprocess = lambda inspect: inspect()


def nccl_over_loopback(rank: int) -> str:
    """NCCL gives each rank of a host a card of its own, so each rank is a host."""
    os.environ.update(NCCL_HOSTID=f"rank-{rank}", NCCL_NET="Socket", NCCL_IB_DISABLE="1")
    return "For the servers named nccl: the link between cards, by NCCL's sockets on one card."


def unloaded_nccl() -> list[str]:
    """vLLM does not say when it falls back from its own binding of NCCL."""
    communicator = import_module("vllm.distributed").get_tp_group().device_communicator
    pynccl = getattr(communicator, "pynccl_comm", None)
    if pynccl is None or not pynccl.disabled:
        return []
    return ["vLLM's binding of NCCL, by torch's, as vLLM cannot load this machine's library."]


def share_one_card(*, graphs: bool) -> str:
    """Over gloo, whose ranks leave the card to others while they wait."""
    from vllm.distributed.device_communicators import base_device_communicator, cuda_communicator
    from vllm.platforms import current_platform

    # vLLM's portable communicator, under the name that its graph capture insists on.
    portable = base_device_communicator.DeviceCommunicatorBase
    cuda_communicator.CudaCommunicator = type("Portable", (portable,), {"ca_comm": None})
    type(current_platform).dist_backend = "gloo"
    for name in _COLLECTIVES:
        setattr(dist, name, _through_host(getattr(dist, name)))
    if graphs:
        os.environ.update(VLLM_USE_BREAKABLE_CUDAGRAPH="1")
    return (
        "NCCL, by gloo through host memory, as the ranks share one card; a CUDA graph is cut at "
        "each collective."
    )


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


def allow_an_interleave() -> None:
    """The indexer's builder refuses one, which would leave the filter's part in it untried."""
    builder = import_module(
        "vllm.v1.attention.backends.mla.indexer"
    ).DeepseekV32IndexerMetadataBuilder
    start = builder.__init__

    def start_anyway(self: Any, *args: Any, **kwargs: Any) -> None:
        (config,) = [arg for arg in (*args, *kwargs.values()) if hasattr(arg, "parallel_config")]
        with mock.patch.object(config.parallel_config, "cp_kv_cache_interleave_size", 1):
            start(self, *args, **kwargs)
        self.cp_kv_cache_interleave_size = config.parallel_config.cp_kv_cache_interleave_size

    builder.__init__ = start_anyway


def let_an_fp8_cache_start() -> str:
    layer = import_module("vllm.model_executor.layers.attention.mla_attention").MLAAttention
    mode = import_module("vllm.v1.kv_cache_interface").KVQuantMode.FP8_PER_TENSOR
    describe = layer.get_kv_cache_spec
    layer.get_kv_cache_spec = lambda *args: replace(describe(*args), kv_quant_mode=mode)
    return "For stock's unsharded fp8 servers, which cannot start: the cache's quantization mode."


def prepare_queries_in_triton() -> None:
    """The fused layer has a Triton kernel for the shapes that its CuteDSL one does not take."""
    absent: Any = ModuleType("vllm.models.deepseek_v32.nvidia.ops.fused_q_cutedsl")
    absent.fused_q_cutedsl, absent.is_fused_q_cutedsl_supported = None, lambda *_, **__: False
    sys.modules[absent.__name__] = absent


def skip_another_models_warm_up() -> None:
    """0.34.0 imports MiniMax M3's CuteDSL kernels, whichever model it serves."""
    absent: Any = ModuleType("vllm.model_executor.warmup.minimax_m3_msa_warmup")
    absent.minimax_m3_msa_warmup = lambda _worker: None
    sys.modules[absent.__name__] = absent


def merge_top_k_in_torch() -> str:
    indexer: Any = import_module("vllm.model_executor.layers.sparse_attn_indexer")
    indexer._merge_dcp_topk_global = _merge_top_k
    return "The indexer's CuteDSL merge of the ranks' top-k, by torch, as CuteDSL is absent."


def _merge_top_k(
    logits: Tensor,
    chosen: Tensor,
    count: int,
    rank: int,
    ranks: int,
    interleave: int,
    row_starts: Tensor | None = None,
    **_shortcuts: object,
) -> None:
    """Replace the rank's best positions in its shard by the group's best in the whole sequence."""
    from vllm.distributed import get_dcp_group

    if ranks == 1:
        return
    valid = chosen >= 0
    scores = torch.full(chosen.shape, -torch.inf, device=chosen.device)
    if logits.shape[1]:
        columns = chosen if row_starts is None else chosen + row_starts[:, None]
        scores = logits.gather(1, columns.where(valid, 0).long()).where(valid, scores)
    turns = chosen // interleave * ranks + rank
    positions = (turns * interleave + chosen % interleave).where(valid, -1)
    best = get_dcp_group().all_gather(scores, dim=1).topk(count).indices
    chosen.copy_(get_dcp_group().all_gather(positions, dim=1).gather(1, best))
