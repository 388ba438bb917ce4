"""FlashMLA, FlashAttention 3 and vLLM's Triton MLA decode, from vLLM's wheel and without vLLM."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType

import torch
import triton

RELEASE = "vllm==0.26.0"
TORCH = "2.11"  # What that wheel was built against.

_FLASHMLA = "vllm.third_party.flashmla.flash_mla_interface"
_FA3 = "vllm.vllm_flash_attn.flash_attn_interface"
_TRITON_MLA = "vllm.v1.attention.ops.triton_decode_attention"
_NATIVE = ("vllm._flashmla_C", "vllm.vllm_flash_attn._vllm_fa3_C")


@dataclass(frozen=True)
class Peers:
    flashmla: ModuleType
    fa3: ModuleType
    triton_mla: ModuleType


def fetch_peers(folder: Path) -> None:
    """Download the wheel with pip, and leave the peers' files in ``folder``, which is new."""
    members = [name.replace(".", "/") + ".py" for name in (_FLASHMLA, _FA3, _TRITON_MLA)]
    members += [name.replace(".", "/") + ".abi3.so" for name in _NATIVE]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        download = ["download", "--no-deps", "--only-binary=:all:", "--dest", scratch, RELEASE]
        subprocess.run([sys.executable, "-m", "pip", *download], check=True, stdout=sys.stderr)
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            wheel.extractall(Path(scratch, "peers"), members)
        Path(scratch, "peers").rename(folder)


def load_peers(folder: Path) -> Peers:
    if not torch.__version__.startswith(TORCH + "."):
        sys.exit(f"the kernels of {RELEASE} need torch {TORCH}, and this is {torch.__version__}")
    # The fetched files have no __init__.py, so their folders import as namespace packages. An
    # installed vLLM must not take the name.
    _stand_in("vllm", __path__=[str(folder / "vllm")])
    platform = _stand_in("vllm.platforms.current_platform", is_rocm=lambda: False)
    _stand_in("vllm.platforms", current_platform=platform)
    _stand_in("vllm.triton_utils", triton=triton, tl=triton.language)
    return Peers(*map(import_module, (_FLASHMLA, _FA3, _TRITON_MLA)))


def _stand_in(name: str, **members: object) -> ModuleType:
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(members)
    return module
