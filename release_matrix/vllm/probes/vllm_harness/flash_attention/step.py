"""One step of a server: the release builds the batch's metadata and runs an attention layer."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

from ..thread_group import Group
from ..versions import call, since
from . import native
from .batch import SCALE, Batch, Shard, expected, shard
from .config import MAX_REQUESTS, MLA_DIMS, PAGE_SIZE, Server, has_full_graphs, vllm_config
from .release import backend_module, forget, home_of, module, use_gpu_for
from .spans import offsets


@dataclass(frozen=True)
class Step:
    """What one rank did."""

    full_graphs: bool  # As the release resolved the server's settings.
    calls: list[native.Call]
    output: Tensor
    expected: Tensor

    def splits(self, operator: str) -> list[int]:
        """The ``num_splits`` of each call to the "scheduler" or the "kernel"."""
        return [made.num_splits for made in self.calls if made.operator == operator]

    def check_output(self) -> None:
        """Allow each token's head 2% of error, as every merge rounds to bfloat16 once more."""
        answer = self.expected[: len(self.output)].float()
        error = ((self.output - answer).norm(dim=-1) / answer.norm(dim=-1)).max()
        assert error < 0.02, f"the output is {error:.1%} off the shared kernels'"


def run(
    server: Server,
    batch: Batch,
    *,
    stock: bool = False,
    fast: bool = False,
    captured: Batch | None = None,
) -> list[Step]:
    """Run the build's back end, or the stock one, on every rank. ``fast`` is a drafter's build.

    With ``captured``, the step is the replay of a full CUDA graph that was captured on that batch.
    """
    backend = backend_module(mla=server.heads.mla, stock=stock)
    shards = [shard(batch, server.heads, rank, server.ranks) for rank in range(server.ranks)]
    group = Group(server.ranks)
    with serving(server, backend, group) as config:
        if batch.shared_prefix and config.model_config.disable_cascade_attn:
            raise ValueError(f"this release never takes the cascade path with {server}")
        # Layers register themselves in the shared configuration, so the ranks share them too.
        layer = _mla_layer(server, backend) if server.heads.mla else make_layer(server, backend)

        def on_rank(rank: int) -> Step:
            data = shards[rank]
            builder = make_builder(server, backend, config, batch, data)
            capture = captured and _metadata(builder, captured, data, fast)
            metadata = _metadata(builder, batch, data, fast)
            if capture:
                # The model runner's own tensors keep their addresses. This one is the builder's.
                metadata.dcp_context_kv_lens = capture.dcp_context_kv_lens
            if server.heads.mla:
                output = _mla_decode(layer, data, metadata, group)
            else:
                output = forward(layer, data, metadata)
            answer = expected(batch, server.heads, server.windows[0], rank, server.ranks)
            return Step(has_full_graphs(config), native.take_calls(), output, answer)

        return group.run(on_rank)


@contextmanager
def serving(server: Server, backend: Any, group: Group, device: str = "cpu") -> Iterator[Any]:
    use_gpu_for(flash_attention=server.flash_attention)
    with ExitStack() as stack:

        def replace(owner: object, name: str, value: object) -> None:
            stack.enter_context(patch.object(owner, name, value, create=True))

        replace(module("vllm.distributed.parallel_state"), "_DCP", group)
        if since("0.11.1") and not since("0.19.0"):
            # Releases read the variable on import or on first use, so set it and its copy.
            flag, query = server.batch_invariant, backend.vllm_is_batch_invariant
            stack.enter_context(patch.dict(os.environ, VLLM_BATCH_INVARIANT=str(int(flag))))
            replace(home_of(query), "VLLM_BATCH_INVARIANT", flag)
            forget(query)
        if server.heads.mla:
            # Under DCP, 0.10.2 overwrites this on the class.
            builder = backend.FlashAttnMLAMetadataBuilder
            replace(builder, "reorder_batch_threshold", builder.reorder_batch_threshold)
        if server.ranks > 1 and not server.heads.mla:
            replace(home_of(backend.cp_lse_ag_out_rs), "correct_attn_out", native.correct_shard)
        if since("0.20.0"):
            workspace = module("vllm.v1.worker.workspace")
            # The ranks must not share one.
            own = SimpleNamespace(get_simultaneous=partial(_new_buffers, device))
            replace(workspace, "_manager", own)
        config = vllm_config(server)
        stack.enter_context(module("vllm.config").set_current_vllm_config(config))
        yield config


def _new_buffers(device: str, *specs: tuple[tuple[int, ...], torch.dtype]) -> list[Tensor]:
    return [torch.empty(shape, dtype=dtype, device=device) for shape, dtype in specs]


def make_layer(server: Server, backend: Any) -> Any:
    heads, selected = server.heads, backend.FlashAttentionBackend
    with patch.object(home_of(backend.Attention), "get_attn_backend", return_value=selected):
        layers = [
            backend.Attention(
                heads.query,
                heads.dim,
                SCALE,
                num_kv_heads=heads.kv,
                per_layer_sliding_window=window,
                prefix=f"layers.{index}",
            )
            for index, window in enumerate(server.windows)
        ]
    return layers[0]


def forward(layer: Any, data: Shard, metadata: Any) -> Tensor:
    output = torch.full_like(data.query, torch.nan)
    layer.impl.forward(layer, data.query, *data.new, data.cache, metadata, output=output)
    return output


def _mla_layer(server: Server, backend: Any) -> SimpleNamespace:
    """MLA's projections and its prefill use no plan, so its decode is run without them."""
    unused = "alibi_slopes sliding_window logits_soft_cap kv_sharing_target_layer_name"
    impl = backend.FlashAttnMLAImpl(
        num_heads=server.heads.query,
        head_size=server.heads.dim,
        scale=SCALE,
        num_kv_heads=1,
        kv_cache_dtype="auto",
        attn_type="decoder",
        q_lora_rank=None,
        qk_head_dim=192,
        kv_b_proj=None,
        **MLA_DIMS,
        **dict.fromkeys(unused.split()),
    )
    return SimpleNamespace(impl=impl)


def _mla_decode(layer: Any, data: Shard, metadata: Any, group: Group) -> Tensor:
    decode = getattr(layer.impl, "forward_mqa", None) or layer.impl._forward_decode
    query = group.all_gather(data.query[: metadata.num_decode_tokens], dim=1)
    output: Tensor
    output, lse = decode(query, data.cache[0, :, :, 0], metadata, layer)
    if group.world_size > 1:
        lses = group.all_gather(lse[None], dim=0)
        output = group.reduce_scatter(native.correct_shard(output, lses, group.rank_in_group)[0], 1)
    return output


def make_builder(server: Server, backend: Any, config: Any, batch: Batch, data: Shard) -> Any:
    heads, lengths = server.heads, torch.tensor(batch.kv_lens, dtype=torch.int32)
    spec = call(
        module("vllm.v1.kv_cache_interface").FullAttentionSpec,
        block_size=PAGE_SIZE,
        num_kv_heads=heads.kv,
        head_size=heads.dim,
        dtype=data.cache.dtype,
        use_mla=heads.mla,
    )
    return call(
        backend.FlashAttnMLAMetadataBuilder if heads.mla else backend.FlashAttentionMetadataBuilder,
        kv_cache_spec=spec,
        layer_names=["layers.0"],
        vllm_config=config,
        device=data.cache.device,
        **({} if since("0.10.0") else _runner_state(config, lengths, data)),
    )


def _metadata(builder: Any, batch: Batch, data: Shard, fast: bool) -> Any:
    options = {"fast_build": True} if fast else {}
    return builder.build(batch.shared_prefix, common_metadata(batch, data), **options)


def common_metadata(batch: Batch, data: Shard) -> Any:
    """What the model runner tells a builder."""
    starts, lengths = offsets(batch.query_lens), torch.tensor(batch.kv_lens, dtype=torch.int32)
    return call(
        module("vllm.v1.attention.backends.utils").CommonAttentionMetadata,
        query_start_loc=starts.to(data.cache.device),
        query_start_loc_cpu=starts,
        seq_lens=lengths.to(data.cache.device),
        seq_lens_cpu=lengths,
        num_computed_tokens_cpu=lengths - starts.diff(),
        num_reqs=len(lengths),
        num_actual_tokens=sum(batch.query_lens),
        max_query_len=max(batch.query_lens),
        max_seq_len=max(batch.kv_lens),
        block_table_tensor=data.table,
        slot_mapping=data.new_slots,
    )


def _runner_state(config: Any, lengths: Tensor, data: Shard) -> dict[str, SimpleNamespace]:
    """0.9.2's builder reads the batch from the model runner and its block table."""
    runner = SimpleNamespace(
        vllm_config=config,
        model_config=config.model_config,
        parallel_config=config.parallel_config,
        device=lengths.device,
        max_num_reqs=MAX_REQUESTS,
        seq_lens_np=lengths.numpy(),
        attention_chunk_size=None,
    )
    block_table = SimpleNamespace(
        get_device_tensor=lambda: data.table,
        slot_mapping=torch.empty_like(data.new_slots),
        slot_mapping_cpu=data.new_slots,
    )
    return {"runner": runner, "block_table": block_table}
