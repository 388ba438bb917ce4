"""One rank: vLLM's own attention layer and metadata builder, fed as its model runner would."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from ..versions import call, since
from .cases import (
    LATENT,
    MAX_LENGTH,
    NOPE,
    PAGE,
    ROPE,
    SCALE,
    TOP_K,
    VALUE,
    Batch,
    Inputs,
    Server,
    up_projections,
)
from .ranks import Refused

LAYER = "model.layers.0.self_attn.attn"
MAX_REQUESTS = 12
_MAX_TOKENS = 32
# The builder counts up to 128 or more tokens as a decode. Fewer keep the prefill cases small.
_LONGEST_DECODE = 4


def configure(server: Server) -> Any:
    """A `VllmConfig` of vLLM's own parts, but for the model's, which would need a checkpoint."""
    from vllm import config
    from vllm.platforms import current_platform

    type(current_platform).major = server.gpu_major
    all_heads = server.ranks * server.heads
    model = SimpleNamespace(
        hidden_size=64,
        index_topk=TOP_K,
        kv_lora_rank=LATENT,
        num_attention_heads=all_heads,
        q_lora_rank=64,
        qk_nope_head_dim=NOPE,
        qk_rope_head_dim=ROPE,
        v_head_dim=VALUE,
    )
    drafting = SimpleNamespace(
        num_speculative_tokens=server.drafts,
        parallel_drafting=False,
        max_num_new_slots_for_drafting=0,
    )
    whole = object.__new__(config.VllmConfig)
    vars(whole).update(
        attention_config=config.AttentionConfig(mla_prefill_backend="FLASH_ATTN"),
        cache_config=config.CacheConfig(
            block_size=PAGE, cache_dtype="auto" if server.cache == "bf16" else server.cache
        ),
        compilation_config=config.CompilationConfig(custom_ops=["none"]),
        kernel_config=config.KernelConfig(),
        model_config=SimpleNamespace(
            dtype=torch.bfloat16,
            get_num_attention_heads=lambda _parallel_config: server.heads,
            hf_config=model,
            hf_text_config=model,
            is_hybrid=False,
            max_model_len=MAX_LENGTH,
            model_arch_config=SimpleNamespace(total_num_attention_heads=all_heads),
        ),
        parallel_config=config.ParallelConfig(
            cp_kv_cache_interleave_size=server.interleave,
            dcp_comm_backend=server.comm,
            decode_context_parallel_size=server.ranks,
            distributed_executor_backend="mp",
            tensor_parallel_size=server.ranks,
        ),
        scheduler_config=SimpleNamespace(
            max_num_batched_tokens=_MAX_TOKENS, max_num_seqs=MAX_REQUESTS
        ),
        speculative_config=drafting if server.drafts else None,
    )
    # From 0.32, resolving the whole configuration would fill this in.
    vars(whole.attention_config).update(sparse_mla_prefill_workspace_factor=5)
    return whole


@contextlib.contextmanager
def starting(config: Any) -> Iterator[None]:
    """The state in which vLLM builds a model, with its refusals turned into `Refused`."""
    from vllm.config import set_current_vllm_config
    from vllm.v1.worker import workspace

    workspace.reset_workspace_manager()
    workspace.init_workspace_manager(torch.device("cpu"))
    torch.set_default_dtype(torch.bfloat16)
    try:
        with set_current_vllm_config(config):
            yield
    except NotImplementedError as refusal:
        raise Refused(f"at start-up: {refusal}") from refusal
    finally:
        torch.set_default_dtype(torch.float32)
    workspace.lock_workspace()


def check_compatibility(config: Any) -> None:
    from vllm.v1.worker.cp_utils import check_attention_cp_compatibility

    try:
        check_attention_cp_compatibility(config)
    except AssertionError as refusal:
        raise Refused(f"at start-up: {refusal}") from refusal


class Worker:
    """Its buffers keep their addresses from step to step, as CUDA graphs need."""

    def __init__(self, server: Server, config: Any, *, checked: bool = True) -> None:
        self.server = server
        self.rank = dist.get_rank()
        self.heads = slice(self.rank * server.heads, (self.rank + 1) * server.heads)
        pages_each = -(-MAX_LENGTH // (PAGE * server.ranks))
        self._table = torch.zeros(MAX_REQUESTS, pages_each, dtype=torch.int32)
        self._query_starts = torch.zeros(MAX_REQUESTS + 1, dtype=torch.int32)
        self._seq_lens = torch.zeros(MAX_REQUESTS, dtype=torch.int32)
        self._top_k = torch.full((_MAX_TOKENS, TOP_K), -1, dtype=torch.int32)
        with starting(config):
            self.layer = self._new_layer(config)
            if checked:
                check_compatibility(config)
            self.builder = self.layer.get_attn_backend().get_builder_cls()(
                self._cache_spec(config), [LAYER], config, torch.device("cpu")
            )
        threshold = self.builder.reorder_batch_threshold
        self.builder.reorder_batch_threshold = min(threshold, _LONGEST_DECODE)

    def _cache_spec(self, config: Any) -> Any:
        if since("0.35.0"):
            return self.layer.get_kv_cache_config(config).spec
        return self.layer.get_kv_cache_spec(config)

    def _new_layer(self, config: Any) -> Any:
        from vllm.model_executor.layers.attention import MLAAttention
        from vllm.model_executor.layers.linear import ColumnParallelLinear
        from vllm.v1.attention.backends.mla.flashmla_sparse import FlashMLASparseBackend

        width = self.server.ranks * self.server.heads * (NOPE + VALUE)
        projection = ColumnParallelLinear(LATENT, width, bias=False)
        projection.weight.data = up_projections()[self.heads].flatten(0, 1)
        layer = MLAAttention(
            num_heads=self.server.heads,
            scale=SCALE,
            qk_nope_head_dim=NOPE,
            qk_rope_head_dim=ROPE,
            v_head_dim=VALUE,
            q_lora_rank=None,
            kv_lora_rank=LATENT,
            kv_b_proj=projection,
            cache_config=config.cache_config,
            prefix=LAYER,
            attn_backend=FlashMLASparseBackend,
            use_sparse=True,
            topk_indices_buffer=self._top_k,
            **({"dcp_q_replicate": True} if self.server.replicate_q else {}),
        )
        call(layer.process_weights_after_loading, act_dtype=torch.bfloat16)
        return layer

    def load(self, batch: Batch) -> tuple[Inputs, Tensor]:
        """Draw the batch, and deal this rank its tokens on shuffled pages with NaN between."""
        inputs = Inputs.draw(self.server, batch)
        self._top_k[: len(inputs.top_k)] = inputs.top_k
        pages = len(batch.requests) * self._table.shape[1]
        unused = torch.nan if inputs.cached.is_floating_point() else 0xFF
        cache = inputs.cached.new_full((1 + pages, PAGE, inputs.cached.shape[2]), unused)
        shuffle = torch.randperm(pages, generator=torch.Generator().manual_seed(self.rank))
        self._table.zero_()
        for request, free in enumerate(1 + shuffle.view(len(batch.requests), -1)):
            _, length = batch.requests[request]
            held = free[: -(-length // (PAGE * self.server.ranks))]
            self._table[request, : len(held)] = held
            mine = self.server.owner(torch.arange(length)) == self.rank
            rows = inputs.cached[request, :length][mine]
            places = torch.arange(len(rows))
            cache[held[places // PAGE], places % PAGE] = rows
        return inputs, cache

    def describe(self, batch: Batch, padded_tokens: int = 0) -> Any:
        """The `CommonAttentionMetadata` that the model runner hands to a builder."""
        from vllm.v1.attention.backend import CommonAttentionMetadata

        new, lengths = torch.tensor(batch.requests, dtype=torch.int32).T
        count = len(batch.requests)
        self._query_starts[1 : count + 1] = new.cumsum(0)
        self._seq_lens[:count] = lengths
        tokens = padded_tokens or int(new.sum())
        return CommonAttentionMetadata(
            query_start_loc=self._query_starts[: count + 1],
            query_start_loc_cpu=self._query_starts[: count + 1].clone(),
            seq_lens=self._seq_lens[:count],
            seq_lens_cpu_upper_bound=lengths.clone(),
            num_reqs=count,
            num_actual_tokens=tokens,
            max_query_len=int(new.max()),
            max_seq_len=int(lengths.max()),
            block_table_tensor=self._table[:count],
            slot_mapping=torch.full((tokens,), -1),  # the cache is already written
        )

    def forward(self, inputs: Inputs, cache: Tensor, metadata: Any) -> Tensor:
        """The layer's output for this rank's heads, `[tokens, heads, VALUE]`."""
        tokens = len(inputs.q)
        pad = functools.partial(_padded, tokens=metadata.num_actual_tokens)
        q, rows = pad(inputs.q), pad(inputs.new_rows())
        out = q.new_empty(len(q), self.server.heads * VALUE)
        self.layer.forward_impl(
            q[:, self.heads].contiguous(),
            rows[:, :LATENT],
            rows[:, None, LATENT:],
            cache,
            metadata,
            output=out,
            **({"q_dcp_replicated": q} if self.server.replicate_q else {}),
        )
        return out[:tokens].view(tokens, -1, VALUE)


def _padded(rows: Tensor, tokens: int) -> Tensor:
    return torch.cat([rows, rows.new_zeros(tokens - len(rows), *rows.shape[1:])])
