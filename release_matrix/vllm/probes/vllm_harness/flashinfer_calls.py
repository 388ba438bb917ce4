"""The places where vLLM merges FlashInfer's results. On a CPU, FlashInfer is stood in for."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from backpatch_kernels import lse, paged_attention

from .excerpt import Excerpt
from .stand_ins import stand_in
from .thread_group import Group
from .tier import DEVICE, ON_GPU
from .triton_ops import release
from .versions import call, since

DIM = 64 if ON_GPU else 16
SCALE = 0.5

_BACKEND = "vllm.v1.attention.backends.flashinfer"
_MLA_HOMES = (
    "vllm.model_executor.layers.attention.mla_attention",
    "vllm.v1.attention.backends.mla.common",
)
_PREFILLS = "vllm.v1.attention.backends.mla.prefill"


def attend(q: Tensor, k: Tensor, v: Tensor, *, causal: bool) -> tuple[Tensor, Tensor]:
    """One request by the shared kernels. `k` and `v` are `[tokens, kv_heads, dim]`."""
    table, starts = torch.tensor([[0]]).int(), torch.tensor([0, len(q)]).int()
    lengths = torch.tensor([len(k)]).int()
    return paged_attention(
        q, k[None], v[None], table, lengths, scale=SCALE, query_starts=starts, causal=causal
    )


@dataclass
class Wrapper:
    """FlashInfer's wrappers, once planned. Its LSE is in base 2."""

    causal: bool = False
    _planned: Any = None
    _window_left = -1
    _logits_soft_cap = 0.0
    _sm_scale = SCALE

    def run(self, q: Tensor, k: Tensor, v: Tensor | None = None, **options: Any) -> Any:
        if ON_GPU:
            self._planned = self._planned or _plan(q, k, causal=self.causal, paged=v is None)
            return self._planned.run(q, *([k.contiguous()] if v is None else [k, v]), **options)
        keys, values = (k[0, 0], k[0, 1]) if v is None else (k, v)  # a cache of one page
        out, sums = attend(q, keys, values, causal=self.causal)
        results = {"out": out, "lse": lse.to_flashinfer(sums)}
        for name, result in results.items():
            if options.get(name) is not None:
                options[name].copy_(result)
        return tuple(results.values()) if options["return_lse"] else out


def _plan(q: Tensor, k: Tensor, *, causal: bool, paged: bool) -> Any:
    """FlashInfer's own wrapper for one request, on the back end that its JIT compiles fastest."""
    flashinfer = import_module("flashinfer")
    length, kv_heads, _ = k.shape[-3:]
    workspace = torch.zeros(2**27, dtype=torch.uint8, device=DEVICE)
    ints = functools.partial(torch.tensor, dtype=torch.int32, device=DEVICE)
    sizes, settings = (q.shape[1], kv_heads, DIM), {"causal": causal, "sm_scale": SCALE}
    if paged:
        wrapper = flashinfer.BatchPrefillWithPagedKVCacheWrapper(workspace, backend="fa2")
        one_page = ints([0, 1]), ints([0]), ints([length])
        wrapper.plan(ints([0, len(q)]), *one_page, *sizes, length, **settings)
    else:
        wrapper = flashinfer.BatchPrefillWithRaggedKVCacheWrapper(workspace, backend="fa2")
        wrapper.plan(ints([0, len(q)]), ints([0, length]), *sizes, **settings)
    return wrapper


def _ragged(query: Tensor, key: Tensor, value: Tensor, is_causal: bool, **options: Any) -> Any:
    return Wrapper(is_causal).run(query, key, value, **options)


@functools.cache
def _excerpt(root: str) -> Excerpt:
    if not ON_GPU:
        kernels = {"flashinfer.prefill": {"trtllm_ragged_attention_deepseek": _ragged}}
        stand_in(["flashinfer", "tqdm"], kernels)
    real = [_BACKEND, *_MLA_HOMES, f"{_PREFILLS}.flashinfer", f"{_PREFILLS}.trtllm_ragged"]
    real += [*release.MODULES, "vllm.v1.attention.ops.dcp", "vllm.v1.attention.backends.utils"]
    members = {
        home: {"merge_attn_states": _merge(root)} for home in release.homes("merge_attn_states")
    }
    return Excerpt(root, real, members)


def _merge(root: str) -> Any:
    return release.ops("triton_merge_attn_states", root).merge_attn_states


def _on_ranks(ranks: int, work: Any) -> Tensor:
    """Join the heads of each rank's `work(backend, rank)`."""
    backend, group = _excerpt(release.BUILD).module(_BACKEND), Group(ranks)
    vars(backend).update(get_dcp_group=lambda: group, get_kv_cache_layout=lambda: "NHD")
    for cache in ("Paged", "Ragged"):  # The probe plans wrappers of its own.
        setattr(backend, f"BatchPrefillWith{cache}KVCacheWrapper", mock.Mock())
    with mock.patch("torch.distributed.all_to_all_single", group.all_to_all_single):
        return torch.cat(group.run(functools.partial(work, backend)), dim=1)


_LAYER = SimpleNamespace(_q_scale_float=1.0, _k_scale_float=1.0, _v_scale_float=1.0)


def dcp_prefill(q: Tensor, kv: Tensor, ranks: int, comm: str) -> Tensor:
    """`kv` is `[2, tokens, 1, dim]`. Each rank has one head, and a share of the cached tokens."""
    context, new = kv[:, : -len(q)], kv[:, -len(q) :]

    def work(backend: Any, rank: int) -> Tensor:
        wrapper = call(backend.BatchDCPPrefillWrapper, dcp_a2a=comm == "a2a", kv_layout="NHD")
        wrapper._context, wrapper._new_tokens = Wrapper(), Wrapper(causal=True)
        mine = q[:, rank, None].contiguous()
        out = torch.empty_like(mine)
        wrapper.run(_LAYER, mine, context[None, :, rank::ranks], *new, out)
        return out

    return _on_ranks(ranks, work)


def dcp_decode(q: Tensor, kv: Tensor, ranks: int) -> Tensor:
    """The same for one token, whose key is cached. This fits the back end of 0.11 only."""
    metadata = SimpleNamespace(
        **dict.fromkeys(("num_actual_tokens", "num_decodes", "num_decode_tokens"), 1),
        num_prefill_tokens=0,
        use_cascade=False,
        decode_use_trtllm=False,
        decode_wrapper=Wrapper(),
        q_data_type=q.dtype,
    )

    def work(backend: Any, rank: int) -> Tensor:
        impl = SimpleNamespace(
            **dict.fromkeys(("bmm1_scale", "bmm2_scale", "logits_soft_cap")),
            dcp_world_size=ranks,
            kv_sharing_target_layer_name="the layer that wrote the cache",
            scale=SCALE,
            window_left=-1,
        )
        mine, cache = q[:, rank, None], kv[None, :, rank::ranks]
        out = torch.empty_like(mine)
        backend.FlashInferImpl.forward(impl, _LAYER, mine, *kv[:, -1:], cache, metadata, out)
        return out

    return _on_ranks(ranks, work)


def mla_prefill(
    q: Tensor, kv: Tensor, kernel: str, root: str = release.BUILD
) -> Callable[[], Tensor]:
    """Merges the release's results for the cached context and the new tokens, as its layer does."""
    context, new = kv[:, : -len(q)], kv[:, -len(q) :]
    run_context, run_new = (_prefill_backend if since("0.21.0") else _prefill_methods)(kernel, root)
    out = torch.empty_like(q)

    def launch() -> Tensor:
        _merge(root)(out, *run_context(q, *context), *run_new(q, *new, True))
        return out

    return launch


def _prefill_backend(kernel: str, root: str) -> tuple[Any, Any]:
    module = _excerpt(root).module(f"{_PREFILLS}.{kernel}")
    name = "FlashInfer" if kernel == "flashinfer" else "TrtllmRagged"
    backend = getattr(module, f"{name}PrefillBackend")
    state = mock.MagicMock(_prefill_main=Wrapper(causal=True), _prefill_chunks=[Wrapper()])
    state._prefill_metadata.output_dtype = torch.float16
    chunk = mock.MagicMock(index=0) if since("0.28.0") else 0
    return (
        functools.partial(backend.run_prefill_context_chunk, state, chunk),
        functools.partial(backend.run_prefill_new_tokens, state),
    )


def _prefill_methods(kernel: str, root: str) -> tuple[Any, Any]:
    """Before 0.21.0 the kernels are methods of the common implementation."""
    module = _excerpt(root).module(*_MLA_HOMES)
    state = mock.MagicMock(prefill_main=Wrapper(causal=True), prefill_chunks=[Wrapper()])
    state.output_dtype = torch.float16
    state.__class__ = module.FlashInferPrefillMetadata
    suffix, impl = "fi" if kernel == "flashinfer" else kernel, module.MLACommonImpl
    return (
        functools.partial(getattr(impl, f"_run_prefill_context_chunk_{suffix}"), state, state, 0),
        functools.partial(getattr(impl, f"_run_prefill_new_tokens_{suffix}"), state, state),
    )
