"""The release's `attention/ops` folder."""

from __future__ import annotations

import functools
import os
from typing import Any

from ..excerpt import Excerpt

_FOLDERS = ("vllm.v1.attention.ops", "vllm.attention.ops")
_FILES = (
    "common",
    "dcp_alltoall",
    "triton_attention_helpers",
    "triton_decode_attention",
    "triton_merge_attn_states",
    "triton_unified_attention",
)
MODULES = tuple(f"{folder}.{file}" for folder in _FOLDERS for file in _FILES)

BUILD = os.environ.get("BACKPATCH_BUILD", "")
STOCK = os.environ.get("BACKPATCH_STOCK", "")


def homes(file: str) -> list[str]:
    return [f"{folder}.{file}" for folder in _FOLDERS]


@functools.cache
def _excerpt(root: str) -> Excerpt:
    return Excerpt(root, [*MODULES, "vllm.v1.kv_cache_interface"])


@functools.cache
def ops(file: str, root: str) -> Any:
    return _excerpt(root).module(*homes(file))
