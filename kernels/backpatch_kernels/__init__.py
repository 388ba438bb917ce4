"""Attention kernels for paged KV caches, in Triton for GPUs and in torch for CPUs.

Queries are ``[tokens, heads, dim]``. A result is ``(out, lse)``, where ``lse`` is float32, in
natural log, ``[tokens, heads]``. A row with nothing to attend to is ``(0, -inf)``. An invalid
index is ``-1``. Other conventions exist only in the ``lse`` and ``flashmla`` modules.

Names load on first use, so importing the package or one of its shims loads no Triton and
registers no operator.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

__all__ = [
    "SplitPlan",
    "dcp_filter",
    "merge_ranks",
    "merge_states",
    "pack_fp8_rows",
    "paged_attention",
    "paged_mla",
    "plan_splits",
    "sparse_mla",
    "unpack_fp8_rows",
]

if TYPE_CHECKING:
    from .attention import paged_attention, paged_mla, sparse_mla
    from .dcp import dcp_filter
    from .merge import merge_ranks, merge_states
    from .mla_rows import pack_fp8_rows, unpack_fp8_rows
    from .plan import SplitPlan, plan_splits
else:
    _MODULES = {
        "attention": ("paged_attention", "paged_mla", "sparse_mla"),
        "dcp": ("dcp_filter",),
        "flashmla": (),
        "lse": (),
        "merge": ("merge_ranks", "merge_states"),
        "mla_rows": ("pack_fp8_rows", "unpack_fp8_rows"),
        "plan": ("SplitPlan", "plan_splits"),
    }

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name == module:
                return import_module(f".{module}", __name__)
            if name in names:
                globals()[name] = getattr(import_module(f".{module}", __name__), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__, *_MODULES})
