"""The build's attention back ends and DeepSeek's attention layer, whichever release it is."""

from __future__ import annotations

import functools
import os
import sys
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from packaging.specifiers import SpecifierSet

from . import kernels
from .imports import import_only
from .tier import ON_GPU


def release_is(specifier: str) -> bool:
    return os.environ["BACKPATCH_RELEASE"] in SpecifierSet(specifier)


_ATTENTION = "sglang.srt.layers.attention"
_LAYER = (
    (
        "sglang.srt.models.deepseek_common.attention_forward_methods.forward_mha",
        "DeepseekMHAForwardMixin",
    )
    if release_is(">=0.5.8")
    else ("sglang.srt.models.deepseek_v2", "DeepseekV2AttentionMLA")
)
_MERGE = (
    "sglang.kernels.ops.attention.merge_state"
    if release_is(">=0.5.16")
    else f"{_ATTENTION}.triton_ops.merge_state"
)
_BACKENDS = {
    "flashinfer": (f"{_ATTENTION}.flashinfer_mla_backend", "FlashInferMLAAttnBackend"),
    "trtllm_mla": (f"{_ATTENTION}.trtllm_mla_backend", "TRTLLMMLABackend"),
}

# What the server would keep for the running step.
current = SimpleNamespace(backend=None)


def backend_class(name: str) -> Any:
    return _find(*_BACKENDS[name])


def chunk_runner_class() -> Any:
    return _find(_BACKENDS["flashinfer"][0], "FlashInferMhaChunkKVRunner")


def layer_class() -> Any:
    return _find(*_LAYER)


def ragged_wrapper_class() -> Any:
    _stand_in_for_the_rest()
    return import_module("flashinfer").BatchPrefillWithRaggedKVCacheWrapper


def _find(module: str, name: str) -> Any:
    _stand_in_for_the_rest()
    return getattr(import_module(module), name)


def _triton_merge(*states: Any) -> Any:
    """SGLang's own, which it uses in place of the CUDA one where it has to."""
    return _find(_MERGE, "merge_state_triton")(*states)


def _native_libraries() -> dict[str, dict[str, object]]:
    """The libraries to make inert, each with the members that attention calls."""
    if not ON_GPU:
        wrapper = {"BatchPrefillWithRaggedKVCacheWrapper": kernels.RaggedWrapper}
        return {
            "flashinfer": {**wrapper, "prefill": kernels},
            "sgl_kernel": {"merge_state_v2": _triton_merge},
        }
    import_module("flashinfer")  # while what it needs is still real
    merge = import_module("sgl_kernel").merge_state_v2
    del sys.modules["sgl_kernel"]  # its other kernels, which the model imports, come and go
    return {"sgl_kernel": {"merge_state_v2": merge}}


@functools.cache
def _stand_in_for_the_rest() -> None:
    os.environ["SGLANG_ENABLE_TORCH_COMPILE"] = "0"
    real = [
        "sglang._backpatch",
        f"{_ATTENTION}.base_attn_backend",
        f"{_ATTENTION}.merge_state",
        *(module for module, _ in _BACKENDS.values()),
        _LAYER[0],
        _MERGE,
    ]
    one_rank = SimpleNamespace(attn_tp_size=1, dcp_enabled=False)
    native = _native_libraries()
    members: dict[str, dict[str, object]] = {
        **native,
        "sglang.srt.utils": {"is_cuda": lambda: True, "is_flashinfer_available": lambda: True},
        "sglang.srt.models.deepseek_common.utils": {"_is_cuda": True},
        "sglang.srt.layers.dp_attention": {"get_attention_tp_size": lambda: 1},
        "sglang.srt.runtime_context": {"get_parallel": lambda: one_rank},
        "sglang.srt.model_executor.forward_context": {"get_attn_backend": lambda: current.backend},
        "sglang.srt.layers.dcp": {
            "all_gather_kv_cache_for_mha_chunk_extend": lambda latent, rope, *_: (latent, rope)
        },
    }
    import_only(real, [*native, "tqdm", "transformers"], members)
