"""A sparse MLA layer's KV cache, from the layer's spec to a model runner's view of the memory."""

from __future__ import annotations

import functools
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from .excerpt import Excerpt
from .stand_ins import stand_in

RUNNERS = {"V1": "vllm.v1.worker.gpu_model_runner", "V2": "vllm.v1.worker.gpu.attn_utils"}
_LAYER = "vllm.model_executor.layers.attention.mla_attention"
_BACKEND = "vllm.v1.attention.backends.mla.flashmla_sparse"
_PAGES, _PAGE_SIZE = 2, 64


@functools.cache
def _excerpt(root: str) -> Excerpt:
    stand_in(["tqdm"])
    real = [*RUNNERS.values(), _LAYER, _BACKEND, "vllm.v1.kv_cache_interface"]
    types = {
        "get_dtype_size": lambda dtype: dtype.itemsize,
        "kv_cache_dtype_str_to_dtype": lambda name, _: (
            torch.half if name == "auto" else torch.uint8
        ),
    }
    return Excerpt(root, real, {"vllm.utils.torch_utils": types})


def cache_of_one_layer(root: str, runner: str, cache_type: str) -> Tensor:
    release = _excerpt(root)
    settings = SimpleNamespace(block_size=_PAGE_SIZE, cache_dtype=cache_type)
    layer = SimpleNamespace(kv_cache_dtype=cache_type, head_size=576)
    spec = release.module(_LAYER).MLAAttention.get_kv_cache_spec(
        layer, mock.Mock(cache_config=settings)
    )
    backend = SimpleNamespace(
        get_kv_cache_shape=release.module(_BACKEND).FlashMLASparseBackend.get_kv_cache_shape
    )
    groups = [
        SimpleNamespace(backend=backend, kv_cache_spec=spec, kv_cache_group_id=0, layer_names=[""])
    ]
    memory = {"": torch.zeros(_PAGES * spec.page_size_bytes, dtype=torch.int8)}
    module = release.module(RUNNERS[runner])
    if runner == "V1":
        state = _first_runner(groups, settings)
        caches = module.GPUModelRunner._reshape_kv_cache_tensors(state, memory, [_PAGE_SIZE])
    else:
        caches = module._reshape_kv_cache(groups, memory, cache_type, [_PAGE_SIZE], {})
    cache: Tensor = caches[""]
    return cache


def _first_runner(groups: list[Any], settings: object) -> Any:
    return SimpleNamespace(
        cache_config=settings,
        kv_cache_config=SimpleNamespace(kv_cache_tensors=[]),
        runner_only_attn_layers=(),
        _kv_cache_spec_attn_group_iterator=lambda: groups,
        _has_mixed_attention_kv_layout=lambda _: False,
    )
