"""Attention kernels for paged KV caches, in Triton for GPUs and in torch for CPUs.

Queries are ``[tokens, heads, dim]``. A result is ``(out, lse)``, where ``lse`` is float32, in
natural log, ``[tokens, heads]``. A row with nothing to attend to is ``(0, -inf)``. An invalid
index is ``-1``.

Names load on first use, so importing the package or one of its shims loads no Triton and
registers no operator.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

_HOMES: dict[str, str] = {}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)
