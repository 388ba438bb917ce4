"""A DCP decode in a real CUDA graph, with FlashAttention 3 and the release's Triton merges.

The ranks are threads that take turns on one stream, so one graph holds all of them.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..engine import flash_attention_3
from ..thread_group import Group
from ..tier import DEVICE
from ..triton_ops.release import BUILD, ops
from . import native, step
from .batch import Batch, Shard, expected, shard
from .config import MAX_LEN, Server, has_full_graphs
from .release import backend_module


@functools.cache
def use_real_kernels() -> str | None:
    """Returns the version of the vLLM whose FlashAttention 3 loads, if one does."""
    version = flash_attention_3.load()
    if version is None:
        return None
    torch.cuda.init()  # type: ignore[no-untyped-call]
    real = {name: flash_attention_3.native(name) for name in ("fwd", "get_scheduler_metadata")}
    backend_module(mla=False, stock=False)  # installs the CPU's stand-ins
    del sys.modules["triton"]  # The release has seen it absent by now.
    merge = ops("triton_merge_attn_states", BUILD).merge_attn_states
    operators: Any = torch.ops
    vars(operators._vllm_fa3_C).update(real)
    operators._C.merge_attn_states = lambda out, _lse, *parts: merge(out, *parts[:4])
    operators._C_cache_ops.reshape_and_cache_flash = lambda *_: None  # The cache has every token.
    native.correct_shard = ops("common", BUILD).correct_attn_out
    return version


class CapturedDecode:
    """Captured as the model runner does, on requests of a few tokens, and replayed on `batch`."""

    def __init__(
        self,
        server: Server,
        batch: Batch,
        *,
        captured: Batch,
        stock: bool = False,
        layers: int = 1,
    ) -> None:
        backend, group = backend_module(mla=False, stock=stock), Group(server.ranks)
        ranks = range(server.ranks)
        shards = [_on_device(shard(batch, server.heads, rank, server.ranks)) for rank in ranks]
        self._batches = [step.common_metadata(batch, data) for data in shards]
        self._expected = [
            functools.partial(expected, batch, server.heads, None, rank, server.ranks)
            for rank in ranks
        ]
        with step.serving(server, backend, group, DEVICE) as config:
            self._full_graphs = has_full_graphs(config)
            layer = step.make_layer(server, backend)
            for scale in ("_q_scale", "_k_scale", "_v_scale"):
                setattr(layer, scale, getattr(layer, scale).to(DEVICE))
            self._builders = group.run(
                lambda rank: step.make_builder(server, backend, config, batch, shards[rank])
            )
            # Kept alive, or stock's graph would read whatever tensor came to lie there.
            self._captured = [
                builder.build(0, replace(step.common_metadata(captured, data), max_seq_len=MAX_LEN))
                for builder, data in zip(self._builders, shards)
            ]

            def forward(rank: int) -> Tensor:
                inputs = layer, shards[rank], self._captured[rank]
                return [step.forward(*inputs) for _ in range(layers)][-1]

            self._shards = shards
            self._replay, self._outputs = _capture(group, forward)

    def launch(self) -> None:
        for builder, batch in zip(self._builders, self._batches):
            builder.build(0, batch)
        self._replay()

    def run(self) -> list[step.Step]:
        self.launch()
        return [
            step.Step(self._full_graphs, [], output.cpu(), answer())
            for output, answer in zip(self._outputs, self._expected)
        ]


def _on_device(data: Shard) -> Shard:
    # Whether a kernel reads slots that no request owns is not in question here.
    return Shard(*(tensor.nan_to_num().to(DEVICE) for tensor in vars(data).values()))


def _capture(
    group: Group, work: Callable[[int], Tensor]
) -> tuple[Callable[[], None], list[Tensor]]:
    group.run(work)  # compiles
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="relaxed"):
        capturing = torch.cuda.current_stream()

        def on_that_stream(rank: int) -> Tensor:
            with torch.cuda.stream(capturing):
                return work(rank)

        outputs = group.run(on_that_stream)
    return graph.replay, outputs
