"""One prefill step of one attention layer, on requests that have a cached prefix."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from . import release
from .imports import Inert
from .kernels import ragged_attention
from .tier import DEVICE, DTYPE, HEADS, LATENT, NOPE, ROPE, VALUE

SCALE = (NOPE + ROPE) ** -0.5
_WORKSPACE_BYTES = 128 << 20


class Step:
    def __init__(self, prefix_lens: Sequence[int], new_lens: Sequence[int], chunk_len: int) -> None:
        self._prefix_lens, self._new_lens, self._chunk_len = prefix_lens, new_lens, chunk_len
        lens = [prefix + new for prefix, new in zip(prefix_lens, new_lens)]
        self._slots = torch.split(torch.arange(sum(lens), device=DEVICE), lens)
        self._key_starts = _starts(lens)
        random = torch.Generator().manual_seed(0)

        def normal(*shape: int) -> Tensor:
            return torch.randn(shape, generator=random).to(DEVICE, DTYPE)

        self._q = normal(sum(new_lens), HEADS, NOPE + ROPE)
        self._cache = normal(sum(lens), 1, LATENT + ROPE)
        self._up = normal(LATENT, HEADS * (NOPE + VALUE)) * LATENT**-0.5

    def expected(self) -> Tensor:
        """Attention in one piece, with nothing to merge."""
        starts = _starts(self._new_lens), self._key_starts
        keys_and_values = self._keys_and_values(torch.cat(self._slots))
        out, _ = ragged_attention(self._q, *keys_and_values, starts, scale=SCALE, causal=True)
        return out.flatten(1)

    def run(self, backend_name: str) -> Tensor:
        return self.launcher(backend_name)()

    def launcher(self, backend_name: str) -> Callable[[], Tensor]:
        """Its first call also plans the batch, as a model's first layer does."""
        backend = release.current.backend = self._backend(backend_name)
        batch = _ForwardBatch(self._slots, self._prefix_lens, self._chunk_len, backend)
        batch.token_to_kv_pool = SimpleNamespace(get_key_buffer=lambda _: self._cache)
        new = torch.cat([slots[n:] for slots, n in zip(self._slots, self._prefix_lens)])
        k, v = self._keys_and_values(new)
        return partial(self._layer(backend).forward_normal_chunked_kv_core, self._q, k, v, batch)

    def run_in_one_shot(self) -> Tensor:
        """As the FlashInfer back end does for short prefixes: nothing is merged."""
        backend = self._backend("flashinfer")
        batch = _ForwardBatch(self._slots, self._prefix_lens, self._chunk_len, backend)
        batch.mha_one_shot, batch.mha_return_lse, batch.num_prefix_chunks = True, False, 0
        batch.set_attn_attend_prefix_cache(False)
        backend.init_mha_chunk_metadata(batch)
        k, v = self._keys_and_values(torch.cat(self._slots))
        out: Tensor = _Attention(backend)(self._q, k, v, batch, save_kv_cache=False)
        return out.flatten(1)

    def _keys_and_values(self, slots: Tensor) -> tuple[Tensor, Tensor]:
        latent, rope = self._read_cache(slots)
        nope, v = torch.split(
            self._project(latent)[0].view(len(slots), HEADS, -1), [NOPE, VALUE], -1
        )
        return torch.cat([nope, rope.expand(-1, HEADS, -1)], -1), v

    def _read_cache(self, slots: Tensor, *_: object) -> tuple[Tensor, Tensor]:
        return self._cache[slots, 0, :LATENT], self._cache[slots, :, LATENT:]

    def _project(self, latent: Tensor) -> tuple[Tensor, None]:
        return latent @ self._up, None

    def _layer(self, backend: Any) -> Any:
        return _unbuilt(
            release.layer_class(),
            num_local_heads=HEADS,
            kv_lora_rank=LATENT,
            qk_nope_head_dim=NOPE,
            qk_rope_head_dim=ROPE,
            v_head_dim=VALUE,
            attn_mha=_Attention(backend),
            kv_b_proj=self._project,
            o_proj=lambda out: (out, None),
            _get_mla_kv_buffer=self._read_cache,
        )

    def _backend(self, name: str) -> Any:
        starts = _starts(self._new_lens)
        workspace = torch.empty(_WORKSPACE_BYTES, dtype=torch.uint8, device=DEVICE)
        backend = _unbuilt(
            release.backend_class(name),
            **dict.fromkeys(["data_type", "q_data_type"], DTYPE),
            **dict.fromkeys(["enable_chunk_kv", "causal"], True),
            **dict.fromkeys(["disable_chunked_prefix_cache", "_megakernel"], False),
            workspace_buffer=workspace,
            fmha_backend="auto",
            qo_indptr=torch.zeros_like(starts),
            kv_indptr=self._key_starts,
            prefill_wrapper_ragged=release.ragged_wrapper_class()(workspace, "NHD"),
            forward_prefill_metadata=SimpleNamespace(
                max_seq_len=max(self._new_lens),
                cum_seq_lens=starts,
                seq_lens=starts.diff(),
                fallback_to_flashinfer_impl=False,
            ),
        )
        config = SimpleNamespace(
            num_attention_heads=HEADS,
            qk_nope_head_dim=NOPE,
            qk_rope_head_dim=ROPE,
            v_head_dim=VALUE,
        )
        runner = SimpleNamespace(model_config=config, dtype=DTYPE)
        backend.mha_chunk_kv_cache = release.chunk_runner_class()(runner, backend)
        return backend


class _Attention:
    """Stands in for RadixAttention, which hands a call to the back end."""

    layer_id = 0
    tp_q_head_num = tp_k_head_num = tp_v_head_num = HEADS
    head_dim, v_head_dim = NOPE + ROPE, VALUE
    scaling, logit_cap, sliding_window_size, attn_type = SCALE, 0.0, -1, "decoder"

    def __init__(self, backend: Any) -> None:
        self._backend = backend

    def __call__(self, q: Tensor, k: Tensor, v: Tensor, batch: Any, **options: Any) -> Any:
        return self._backend.forward_extend(q, k, v, self, batch, options["save_kv_cache"])


class _ForwardBatch(SimpleNamespace):
    """Stands in for the scheduler's batch. Chunk i holds the i-th part of every prefix."""

    def __init__(
        self, slots: Sequence[Tensor], prefix_lens: Sequence[int], chunk_len: int, backend: Any
    ) -> None:
        super().__init__(
            attn_backend=backend,
            batch_size=len(slots),
            forward_mode=Inert(),
            seq_lens=torch.tensor([len(each) for each in slots], device=DEVICE),
            extend_prefix_lens=torch.tensor(prefix_lens, device=DEVICE),
            extend_prefix_lens_cpu=[*prefix_lens],
            num_prefix_chunks=None,
            mha_one_shot=False,
        )
        self._prefixes = [each[:length] for each, length in zip(slots, prefix_lens)]
        self._chunk_len = chunk_len

    def prepare_chunked_prefix_cache_info(self, *_args: object, **_kwargs: object) -> None:
        firsts = range(0, max(self.extend_prefix_lens_cpu), self._chunk_len)
        chunks = [[each[i : i + self._chunk_len] for each in self._prefixes] for i in firsts]
        lens = [[len(part) for part in chunk] for chunk in chunks]
        self.num_prefix_chunks, self.prefix_chunk_idx = len(chunks), -1
        self.prefix_chunk_kv_indices = [torch.cat(chunk) for chunk in chunks]
        self.prefix_chunk_starts_cpu = [*firsts]
        self.prefix_chunk_seq_lens_cpu = torch.tensor(lens)
        self.prefix_chunk_seq_lens = self.prefix_chunk_seq_lens_cpu.to(DEVICE)
        self.prefix_chunk_cu_seq_lens = [_starts(each) for each in lens]
        self.prefix_chunk_max_seq_lens = [max(each) for each in lens]
        self.prefix_chunk_has_zero_kv = [0 in each for each in lens]

    def set_prefix_chunk_idx(self, index: int) -> None:
        self.prefix_chunk_idx = index

    def set_attn_attend_prefix_cache(self, attend: bool) -> None:
        self.attn_attend_prefix_cache = attend


def _unbuilt(kind: Any, **attributes: object) -> Any:
    """An instance whose constructor, which needs a whole server, has not run."""
    instance = object.__new__(kind)
    vars(instance).update(attributes)
    return instance


def _starts(lens: Sequence[int]) -> Tensor:
    return torch.tensor([0, *accumulate(lens)], dtype=torch.int32, device=DEVICE)
