"""Imports the release under test as if on a GPU, and hides how its modules have moved."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from ..stand_ins import hide, stand_in
from ..versions import since as since
from . import native

_COMPILED = (
    "vllm._C vllm._C_stable_libtorch vllm._moe_C vllm.vllm_flash_attn._vllm_fa2_C "
    "vllm.vllm_flash_attn._vllm_fa3_C"
)
# No step compiles anything, and these take longer to import than the whole probe takes to run.
_COMPILERS = "torch._dynamo torch._inductor torch.utils.cpp_extension"
_REQUIREMENTS = (
    "aiohttp blake3 cachetools cbor2 cloudpickle cpuinfo einops gguf huggingface_hub "
    "importlib_metadata msgspec openai openai_harmony PIL prometheus_client psutil pybase64 regex "
    "requests safetensors setproctitle tqdm transformers urllib3 uvloop yaml zmq"
)
_OPTIONAL = (
    "aiter boto3 deep_gemm flash_attn flashinfer librosa opentelemetry ray runai_model_streamer "
    "scipy soundfile triton vllm._flashmla_C vllm._flashmla_extension_C xformers xxhash"
)

_BACKENDS = {
    False: "vllm.v1.attention.backends.flash_attn",
    True: "vllm.v1.attention.backends.mla.flashattn_mla",
}


def _uncompiled(function: object = None, *_: object, **__: object) -> object:
    return function or _uncompiled


_MEMBERS: dict[str, dict[str, object]] = {
    "importlib_metadata": {"entry_points": lambda group: []},  # Python 3.9's plugin search.
    "psutil": {"virtual_memory": lambda: SimpleNamespace(total=2**40)},
    "torch._dynamo": {"disable": _uncompiled},
    "transformers": {"__version__": "4.56.0"},
}


@functools.cache
def _prepare() -> None:
    names = f"{_COMPILED} {_COMPILERS} {_REQUIREMENTS}".split()
    stand_in(names, _MEMBERS)
    hide(_OPTIONAL.split())
    native.install()
    vars(torch)["compile"] = _uncompiled
    os.environ["VLLM_PLUGINS"] = ""
    platforms = importlib.import_module("vllm.platforms")
    platforms.builtin_platform_plugins.clear()
    platforms.builtin_platform_plugins["cuda"] = lambda: "vllm.platforms.cuda.NonNvmlCudaPlatform"
    use_gpu_for(flash_attention=3)


def use_gpu_for(*, flash_attention: int) -> None:
    """Be an H100 or an A100, from which vLLM picks the version of FlashAttention."""
    capability = (9, 0) if flash_attention == 3 else (8, 0)
    vars(torch.cuda)["get_device_capability"] = lambda device=None: capability
    forget(importlib.import_module("vllm.platforms").current_platform.get_device_capability)


def forget(function: Any) -> None:
    """Clear a function's cached answers, in the releases that cache them."""
    if hasattr(function, "cache_clear"):
        function.cache_clear()


def module(name: str) -> Any:
    _prepare()
    return importlib.import_module(name)


def home_of(member: Any) -> Any:
    return sys.modules[member.__module__]


@functools.cache
def backend_module(*, mla: bool, stock: bool) -> Any:
    """The build's back end, or beside it the stock release's: the only files that differ."""
    name = _BACKENDS[mla]
    built = module(name)
    if not stock:
        return built
    path = Path(os.environ["BACKPATCH_STOCK"], *name.split(".")).with_suffix(".py")
    spec = importlib.util.spec_from_file_location(f"{name}_stock", path)
    if spec is None or spec.loader is None:
        raise ImportError(f"cannot load {path}")
    sys.modules[spec.name] = loaded = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(loaded)
    return loaded
