"""Makes an unpacked vLLM wheel importable as if on an NVIDIA GPU, with its tensors on the CPU."""

from __future__ import annotations

import functools
import os
import re
import sys
from importlib import import_module
from typing import Any
from unittest import mock

import torch

from ..stand_ins import hide, stand_in
from ..tier import load_triton
from ..versions import since
from . import natives
from .wide_grid import WideKernel

_THIRD_PARTY = (
    "aiohttp",
    "cbor2",
    "einops",
    "huggingface_hub",
    "openai",
    "openai_harmony",
    "pandas",
    "psutil",
    "requests",
    "runai_model_streamer",
    "safetensors",
    "tqdm",
    "transformers",
    "cachetools",
    "cloudpickle",
    "msgspec",
    "pybase64",
    "urllib3",
    "uvloop",
    "xxhash",
    "zmq",
)
_COMPILED = ("vllm._flashmla_C", "vllm._flashmla_extension_C", "vllm.vllm_flash_attn")
_DEVICE = ("vllm.platforms.cuda", "vllm.third_party.pynvml")
# These load the compiler, quantisation, Hugging Face's configurations, whole models or the server.
_BEYOND_ATTENTION = (
    "torch._dynamo",
    "torch._inductor",
    "vllm.compilation.passes",
    "vllm.distributed.kv_transfer",
    "vllm.entrypoints",
    "vllm.env_override",
    "vllm.model_executor.layers.quantization.fp8",
    "vllm.model_executor.layers.quantization.online",
    "vllm.model_executor.layers.quantization.utils.fp8_utils",
    "vllm.model_executor.layers.rotary_embedding",
    "vllm.model_executor.layers.sparse_attn_indexer",
    "vllm.model_executor.models",
    "vllm.models.deepseek_v32.nvidia.model",
    "vllm.models.deepseek_v32.nvidia.mtp",
    "vllm.multimodal",
    "vllm.transformers_utils.config",
    "vllm.usage",
    "vllm.v1.executor",
    "vllm.v1.metrics",
    "vllm.v1.request",
)
_OPTIONAL = ("aiter", "amdsmi", "deep_gemm", "flash_attn", "flashinfer", "libtpu", "zentorch")

_ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "",  # or vLLM turns Triton off for want of a driver
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_PLUGINS": "",
    # These collectives need NVLink. `direct.py` stands in for them where a case asks.
    "VLLM_USE_DIRECT_DCP_A2A": "0",
    "VLLM_USE_DIRECT_DCP_KV_GATHER": "0",
    "VLLM_USE_DIRECT_DCP_Q_GATHER": "0",
}


@functools.cache
def load(root: str) -> None:
    """Import the vLLM in the folder `root`. A process can load only one."""
    if "vllm" in sys.modules:
        raise RuntimeError(f"Cannot load the vLLM in {root}: this process already has one.")
    sys.path.insert(0, root)
    os.environ.update(_ENVIRONMENT)
    _adapt_torch()
    load_triton()
    hide((*_OPTIONAL, "vllm.third_party.deep_gemm"))
    sys.modules["regex"] = re
    stand_in(
        (*_THIRD_PARTY, *_COMPILED, *_DEVICE, *_BEYOND_ATTENTION),
        members={
            "transformers": {"__version__": "5.5.0"},
            "vllm.model_executor.models.utils": {"extract_layer_index": lambda _name: 0},
            "vllm.platforms.cuda": {"CudaPlatform": _platform},
            "vllm.third_party.pynvml": {"nvmlDeviceGetCount": lambda: 1},
            "vllm.vllm_flash_attn": {"flash_attn_varlen_func": natives.flash_attn_varlen_func},
            "vllm.vllm_flash_attn.flash_attn_interface": {
                "is_fa_version_supported": lambda version: version == 3
            },
        },
    )
    natives.install()
    import_module("vllm.v1.attention.backends.mla.flashmla_sparse")
    import_module("vllm.v1.attention.backends.mla.prefill.flash_attn")
    import_module("vllm.v1.worker.cp_utils")

    for home, wrap in (_index_kernel(), natives.RecordedKernel), (merge_kernel(), WideKernel):
        setattr(*home, wrap(getattr(*home)))


def _index_kernel() -> tuple[Any, str]:
    module = import_module("vllm.v1.attention.backends.mla.sparse_utils")
    if since("0.30.0"):
        return module._CONVERT_REQ_INDEX_TO_GLOBAL_INDEX_KERNEL, "kernel"
    return module, "_convert_req_index_to_global_index_kernel"


def merge_kernel() -> tuple[Any, str]:
    """What holds the kernel of vLLM's default merge, and under which name."""
    module = import_module(f"vllm.v1.attention.ops.{'dcp' if since('0.29.0') else 'common'}")
    if since("0.30.0"):
        return module._CORRECT_ATTN_CP_OUT_KERNEL, "kernel"
    return module, "_correct_attn_cp_out_kernel"


def _inert(*_args: object, **_options: object) -> mock.MagicMock:
    return mock.MagicMock()


def _adapt_torch() -> None:
    def uncompiled(function: Any = None, **_options: object) -> Any:
        return function or uncompiled

    def unpinned(factory: Any) -> Any:
        return lambda *args, pin_memory=False, **kwargs: factory(*args, **kwargs)

    vars(torch).update(compile=uncompiled, empty=unpinned(torch.empty), zeros=unpinned(torch.zeros))
    vars(torch.library).update(triton_op=torch.library.custom_op)  # which needs no compiler
    vars(torch.accelerator).update(empty_cache=lambda: None, current_device_index=lambda: 0)
    # On a CPU everything runs in order, so streams and events need do nothing.
    vars(torch).update(Stream=mock.MagicMock, Event=mock.MagicMock)
    vars(torch.cuda).update(Stream=mock.MagicMock, current_stream=_inert, set_stream=_inert)
    torch.set_num_threads(1)
    # Fills uninitialised tensors with NaN. The public function would import the compiler.
    torch._C._set_deterministic_algorithms(True)


def _platform() -> Any:
    from vllm.platforms.interface import DeviceCapability, Platform, PlatformEnum

    class Gpu(Platform):  # type: ignore[misc]
        _enum = PlatformEnum.CUDA
        device_name = device_type = "cpu"
        dispatch_key = "CPU"
        major = 9

        @classmethod
        def get_device_capability(cls, device_id: int = 0) -> Any:
            return DeviceCapability(cls.major, 0)

        @classmethod
        def num_compute_units(cls, device_id: int = 0) -> int:
            return 132

        @classmethod
        def device_count(cls) -> int:
            return 8

        @classmethod
        def is_pin_memory_available(cls) -> bool:
            return False

        @classmethod
        def import_kernels(cls) -> None:
            """`natives.install` takes the place of the compiled operators."""

    return Gpu()
