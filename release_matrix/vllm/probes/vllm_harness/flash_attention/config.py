"""A server's settings, and the release's own `VllmConfig` for them."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
from pydantic.fields import FieldInfo

from ..versions import call, since
from .release import module

CAPTURE_SIZE = 64
PAGE_SIZE = 16
MAX_REQUESTS = 64
MAX_LEN = 8192
MLA_DIMS = {"kv_lora_rank": 512, "qk_rope_head_dim": 64, "qk_nope_head_dim": 128, "v_head_dim": 128}


@dataclass(frozen=True)
class Heads:
    """One rank's share of a model's attention heads."""

    query: int
    kv: int
    dim: int

    @property
    def mla(self) -> bool:
        return self.dim == 576


LLAMA = Heads(32, 8, 128)
DEEPSEEK = Heads(16, 1, 576)
ONE_KV_HEAD = Heads(8, 1, 128)  # DCP shards a KV head that its ranks would otherwise each copy.


@dataclass(frozen=True)
class Server:
    graphs: str = "default"  # The name of a CUDAGraphMode.
    heads: Heads = LLAMA
    flash_attention: int = 3
    windows: tuple[int | None, ...] = (None,)  # Each layer's sliding window. The first one runs.
    ranks: int = 1
    batch_invariant: bool = False
    capture_size: int = CAPTURE_SIZE  # The most tokens in a graph.


def _model_config(heads: Heads) -> SimpleNamespace:
    """The real ModelConfig reads a model hub."""
    unset = "architecture attention_chunk_size multimodal_config pooler_config quantization"
    off = (
        "disable_cascade_attn enable_return_routed_experts enforce_eager is_encoder_decoder "
        "is_mm_prefix_lm is_moe is_multimodal_model"
    )
    checks = (
        "verify_async_output_proc verify_dual_chunk_attention_config verify_with_parallel_config"
    )
    return SimpleNamespace(
        **dict.fromkeys(unset.split()),
        **dict.fromkeys(off.split(), False),
        **dict.fromkeys(checks.split(), lambda *_: None),
        config_updated=True,
        runner_type="generate",
        dtype=torch.bfloat16,
        max_model_len=MAX_LEN,
        use_mla=heads.mla,
        hf_config=SimpleNamespace(),
        hf_text_config=SimpleNamespace(**MLA_DIMS),
        get_num_attention_heads=lambda _: heads.query,
        get_num_kv_heads=lambda _: heads.kv,
        get_head_size=lambda: heads.dim,
        get_hidden_size=lambda: 4096,
        is_nvfp4_quantized=lambda: False,
    )


def _compilation_config(graphs: str, capture_size: int) -> Any:
    config = module("vllm.config")
    options: dict[str, object] = {"cudagraph_capture_sizes": [1, capture_size]}
    if not since("0.10.1"):
        options["full_cuda_graph"] = graphs == "FULL"
    elif graphs != "default":
        options["cudagraph_mode"] = config.CUDAGraphMode[graphs]
    return config.CompilationConfig(**options)


def vllm_config(server: Server) -> Any:
    """Let the release resolve the settings, as it overrides some graph modes and cascade."""
    config = module("vllm.config")
    parts = {
        "model_config": _model_config(server.heads),
        "compilation_config": _compilation_config(server.graphs, server.capture_size),
        "cache_config": config.CacheConfig(block_size=PAGE_SIZE),
        "device_config": config.DeviceConfig("cpu"),
        "scheduler_config": call(
            config.SchedulerConfig,
            max_num_seqs=MAX_REQUESTS,
            max_num_batched_tokens=MAX_LEN,
            max_model_len=MAX_LEN,
            is_encoder_decoder=False,
        ),
        "parallel_config": call(
            config.ParallelConfig,
            tensor_parallel_size=server.ranks,
            decode_context_parallel_size=server.ranks,
            distributed_executor_backend="mp",
        ),
    }
    # The constructor would insist on a real ModelConfig.
    resolved = object.__new__(config.VllmConfig)
    for field in dataclasses.fields(resolved):
        setattr(resolved, field.name, parts.get(field.name) or _default(field))
    resolved.__post_init__()
    return resolved


def _default(field: dataclasses.Field[Any]) -> object:
    if field.default_factory is not dataclasses.MISSING:
        return field.default_factory()
    if isinstance(field.default, FieldInfo):
        return field.default.get_default(call_default_factory=True)
    return field.default


def has_full_graphs(config: Any) -> bool:
    compilation = config.compilation_config
    if since("0.10.1"):
        return bool(compilation.cudagraph_mode.has_full_cudagraphs())
    return bool(compilation.full_cuda_graph)
