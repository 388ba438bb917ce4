"""Makes an unpacked vLLM wheel importable as if on an NVIDIA GPU, with its tensors on the CPU."""

from __future__ import annotations

import functools
import os
import re
import sys
from importlib import import_module
from typing import Any

import torch

from ..stand_ins import hide, stand_in
from ..tier import load_triton
from . import natives
from .wide_grid import WideKernel

_THIRD_PARTY = (
    *("aiohttp", "cbor2", "einops", "huggingface_hub", "openai", "openai_harmony", "pandas"),
    *("psutil", "requests", "runai_model_streamer", "safetensors", "tqdm", "transformers"),
    *("urllib3", "xxhash", "zmq"),
)
_COMPILED = ("vllm._flashmla_C", "vllm._flashmla_extension_C", "vllm.vllm_flash_attn")
_DEVICE = ("vllm.platforms.cuda", "vllm.third_party.pynvml")
# These load the compiler, quantisation, Hugging Face's configurations or whole models.
_BEYOND_ATTENTION = (
    "vllm.compilation.passes",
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
    "vllm.v1.executor",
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

    index: Any = import_module("vllm.v1.attention.backends.mla.sparse_utils")
    index._convert_req_index_to_global_index_kernel = natives.RecordedKernel(
        index._convert_req_index_to_global_index_kernel
    )
    home = merge_module()
    home._correct_attn_cp_out_kernel = WideKernel(home._correct_attn_cp_out_kernel)


def merge_module() -> Any:
    """The module with the kernel of vLLM's default merge, which moved in 0.29."""
    modules = [sys.modules.get(f"vllm.v1.attention.ops.{name}") for name in ("common", "dcp")]
    return next(module for module in modules if hasattr(module, "_correct_attn_cp_out_kernel"))


def _adapt_torch() -> None:
    def uncompiled(function: Any = None, **_options: object) -> Any:
        return function or uncompiled

    def unpinned(factory: Any) -> Any:
        return lambda *args, pin_memory=False, **kwargs: factory(*args, **kwargs)

    vars(torch).update(compile=uncompiled, empty=unpinned(torch.empty), zeros=unpinned(torch.zeros))
    vars(torch.accelerator).update(empty_cache=lambda: None)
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
