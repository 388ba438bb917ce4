"""What a probe asks each rank to do."""

from __future__ import annotations

import functools
import logging
from importlib import import_module
from importlib.util import find_spec
from logging.handlers import BufferingHandler
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from . import direct, natives, release
from .cases import Batch, Server
from .worker import LAYER, Worker, check_compatibility, configure, starting


@functools.lru_cache(maxsize=1)
def _worker(server: Server, *, checked: bool = True) -> Worker:
    return Worker(server, configure(server), checked=checked)


def _step(worker: Worker, batch: Batch) -> Tensor:
    inputs, cache = worker.load(batch)
    return worker.forward(inputs, cache, worker.builder.build(0, worker.describe(batch)))


def run_layer(server: Server, batch: Batch) -> Tensor:
    """Start, then run one step of the whole layer."""
    return _step(_worker(server), batch)


def run_backend(server: Server, batch: Batch, q: Tensor) -> tuple[Tensor, Tensor | None]:
    """Call `forward_mqa` alone, without the start-up check that may forbid it."""
    worker = _worker(server, checked=False)
    _, cache = worker.load(batch)
    metadata = worker.builder.build(0, worker.describe(batch))
    out, lse = worker.layer.impl.forward_mqa(q, cache, metadata, worker.layer)
    return out, lse


def replay_graph(server: Server, batch: Batch) -> Tensor:
    """Run a step as a full CUDA graph would, padded by one request.

    A graph keeps the host's choices from its capture, on a dummy batch, and sees only what later
    steps write into the same buffers. So the layer gets the metadata of the capture.
    """
    worker = _worker(server)
    new, size = batch.requests[0][0], len(batch.requests) + 1
    dummy = Batch("dummy", ((new, new),) * size)
    captured = worker.builder.build_for_cudagraph_capture(worker.describe(dummy))
    inputs, cache = worker.load(batch)
    padded = Batch("padded", (*batch.requests, (0, 0)))
    worker.builder.build(0, worker.describe(padded, padded_tokens=new * size))
    return worker.forward(inputs, cache, captured)


def run_with_interpreted_merge(server: Server, batch: Batch) -> Tensor:
    home = release.merge_kernel()
    with mock.patch.object(*home, getattr(*home).interpreted):
        return run_layer(server, batch)


def run_with_direct_collectives(server: Server, batch: Batch) -> tuple[Tensor, list[str]]:
    """One step, and which of the direct collectives it used."""
    with direct.collectives() as used:
        return _step(Worker(server, configure(server)), batch), used


def record_native_calls(server: Server, batch: Batch) -> list[str]:
    """The native calls of one step with their arguments' bits, then the output's."""
    calls: list[str] = []
    with mock.patch.object(natives, "calls", calls):
        out = run_layer(server, batch)
    return [*calls, f"output {natives.digest(out)}"]


def largest_profiled_allocation(server: Server, tokens: int) -> int:
    """The bytes of the largest tensor that the layer makes in vLLM's start-up profile."""
    layer = _worker(server).layer
    q = torch.empty(tokens, server.heads, 1, device="meta")
    sizes: list[int] = []

    def empty(*args: Any, **kwargs: Any) -> Tensor:
        tensor = allocate(*args, **kwargs)
        sizes.append(tensor.nbytes)
        return tensor

    allocate = torch.empty
    with mock.patch.object(torch, "empty", empty):
        layer.forward_impl(q, q, q, q, None, output=q)
    return max(sizes)


def backend_names() -> set[str]:
    return set(vars(import_module("vllm.v1.attention.backends.mla.flashmla_sparse")))


def start(server: Server, parallel_settings: dict[str, Any]) -> None:
    """Only start, with these fields of the parallel configuration overridden."""
    config = configure(server)
    vars(config.parallel_config).update(parallel_settings)
    Worker(server, config)


def warnings_of_two_layers(server: Server) -> list[str]:
    import_module("vllm.logger")._print_warning_once.cache_clear()
    handler = BufferingHandler(capacity=1000)
    handler.setLevel(logging.WARNING)
    with mock.patch.object(logging.getLogger("vllm"), "handlers", [handler]):
        start(server, {})
        start(server, {})
    return [record.getMessage() for record in handler.buffer]


def start_indexer(server: Server) -> None:
    from vllm.v1.attention.backends.mla.indexer import DeepseekV32IndexerMetadataBuilder as Builder

    config = configure(server)
    extra = {"block_table_width": 1} if getattr(Builder, "requires_block_table_width", 0) else {}
    with starting(config):
        Builder(None, [LAYER], config, torch.device("cpu"), **extra)


def start_fused_layer(server: Server) -> None:
    """Start the opt-in DeepSeek V3.2 layer, which calls `forward_mqa` itself."""
    from vllm.model_executor.layers.attention import mla_attention
    from vllm.v1.attention.backends.mla.flashmla_sparse import FlashMLASparseBackend

    homes = ("vllm.models.deepseek_v32.attention", "vllm.models.deepseek_v32.nvidia.attention")
    module = import_module(next(filter(find_spec, homes)))
    config = configure(server)
    model = config.model_config.hf_config
    # An "S" layer has no indexer: it reuses an earlier layer's top-k.
    vars(model).update(
        index_topk_pattern="S", rms_norm_eps=1e-6, rope_parameters={"rope_type": "default"}
    )
    select = mock.patch.object(
        mla_attention, "get_attn_backend", return_value=FlashMLASparseBackend
    )
    with starting(config), select:
        module.DeepseekV32Attention(config, model, "model.layers.0.self_attn", torch.empty(0))
        check_compatibility(config)
