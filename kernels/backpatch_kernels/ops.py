"""The torch.library operators behind the public functions.

They make each kernel one opaque node to ``torch.compile``, and load a back end on its first call.
``torch.library.custom_op`` is avoided: it costs more per call, and imports the compiler.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, cast

import torch
from torch import Tensor

from .mla_rows import LATENT_DIM

Operator = Callable[..., tuple[Tensor, ...]]

# A copy bundled into a patched build may be loaded beside the shared package.
NAMESPACE = __name__.rpartition(".")[0].replace(".", "_")

_library = torch.library.Library(NAMESPACE, "FRAGMENT")  # type: ignore[no-untyped-call]


@cache
def _implementation(backend: str, name: str) -> Any:
    return getattr(import_module(f"..{backend}_backend", __name__), name)


def _define(name: str, signature: str, run: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    _library.define(name + signature)  # type: ignore[no-untyped-call]
    _library.impl(name, run, "CompositeExplicitAutograd")  # type: ignore[no-untyped-call]
    # There is no backward pass, so no result requires grad.
    _library.impl(name, torch.library.fallthrough_kernel, "Autograd")  # type: ignore[no-untyped-call]
    torch.library.register_fake(f"{NAMESPACE}::{name}", fake, lib=_library)
    return getattr(getattr(torch.ops, NAMESPACE), name).default


def _register(name: str, arguments: str, results: int, fake: Operator) -> Operator:
    def run(backend: str, *args: object) -> Any:
        return _implementation(backend, name)(*args)

    signature = f"(str backend, {arguments}) -> ({', '.join(['Tensor'] * results)})"
    return cast("Operator", _define(name, signature, run, lambda backend, *args: fake(*args)))


def _register_into(name: str, arguments: str) -> Callable[..., Tensor]:
    """The form of an attention operator that fills its first argument and returns the LSE."""

    def run(out: Tensor, backend: str, *args: object) -> Any:
        return _implementation(backend, name)(*args, out=out)[1]

    def fake(out: Tensor, *_: object) -> Tensor:
        return out.new_empty(out.shape[:2], dtype=torch.float32)

    signature = f"(Tensor(a!) out, str backend, {arguments}) -> Tensor"
    return cast("Callable[..., Tensor]", _define(f"{name}_into", signature, run, fake))


def empty_state(like: Tensor, value_dim: int) -> tuple[Tensor, Tensor]:
    """Uninitialised ``(out, lse)`` for a tensor of shape ``[..., tokens, heads, dim]``."""
    rows = like.shape[-3:-1]
    return like.new_empty((*rows, value_dim)), like.new_empty(rows, dtype=torch.float32)


def _fake_paged(
    q: Tensor, k_cache: Tensor, v_cache: Tensor | None, *_: object
) -> tuple[Tensor, Tensor]:
    return empty_state(q, LATENT_DIM if v_cache is None else v_cache.shape[-1])


def _fake_sparse(q: Tensor, *rest: object) -> tuple[Tensor, Tensor, Tensor]:
    out, lse = empty_state(q, LATENT_DIM)
    with_peaks = rest[-1]
    return out, lse, lse.new_empty(lse.shape if with_peaks else (0,))


def _fake_filter(positions: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    counts = positions.new_empty(positions.shape[:1], dtype=torch.int32)
    return positions.new_empty(positions.shape), counts


# Without v_cache, the values are the latent part of the keys. A plan travels as its fields.
_PAGED = (
    "Tensor q, Tensor k_cache, Tensor? v_cache, Tensor block_table, Tensor seq_lens, "
    "Tensor? query_starts, float scale, bool causal, SymInt? window, SymInt[]? plan, "
    "SymInt? lookahead=None, float? softcap=None, Tensor? sinks=None, Tensor? k_scale=None, "
    "Tensor? v_scale=None"
)
paged = _register("paged", _PAGED, 2, _fake_paged)
paged_into = _register_into("paged", _PAGED)
# The third result is each row's largest logit, or has no elements unless with_peaks is set.
_SPARSE = "Tensor q, Tensor kv_cache, Tensor slots, float scale, SymInt[]? plan, bool with_peaks"
sparse = _register("sparse", _SPARSE, 3, _fake_sparse)
sparse_into = _register_into("sparse", _SPARSE)
dcp_filter = _register(
    "dcp_filter",
    "Tensor positions, Tensor request_ids, Tensor block_table, SymInt page_size, "
    "SymInt world_size, SymInt rank, SymInt interleave, bool compact",
    2,
    _fake_filter,
)
merge = _register(
    "merge", "Tensor outs, Tensor lses", 2, lambda outs, _: empty_state(outs, outs.shape[-1])
)
