"""The batches that ``gpu_speed.py`` times, and how each contender is called on them."""

from __future__ import annotations

import itertools
import random
from collections.abc import Callable
from dataclasses import dataclass

import torch
from gpu_peers import Peers
from torch import Tensor

from backpatch_kernels import pack_fp8_rows, paged_attention, paged_mla, sparse_mla

OURS = "backpatch"
MLA_SCALE = 192**-0.5
TOP_K = 2048

Calls = dict[str, Callable[[], Tensor]]


def around(requests: int, mean: int) -> list[int]:
    """Lengths with a deviation of half their mean."""
    draw = random.Random(requests * mean)
    return [min(max(int(draw.gauss(mean, mean / 2)), 64), 2 * mean) for _ in range(requests)]


def _ints(values: list[int]) -> Tensor:
    return torch.tensor(values, dtype=torch.int32)


@dataclass(frozen=True)
class _Paged:
    lengths: list[int]
    heads: int
    new: int | list[int] = 1  # Query tokens, for every request or for each.
    page: int = 64
    dtype: torch.dtype = torch.bfloat16

    @property
    def query_lens(self) -> list[int]:
        return [self.new] * len(self.lengths) if isinstance(self.new, int) else self.new

    def batch(self) -> tuple[int, Tensor, Tensor, Tensor]:
        """The pages needed, a table that shuffles them, the lengths and the query offsets."""
        counts = [-(-length // self.page) for length in self.lengths]
        owned = torch.arange(-(-max(counts) // 4) * 4) < _ints(counts)[:, None]
        table = torch.zeros(owned.shape, dtype=torch.int32)
        table[owned] = torch.randperm(sum(counts), dtype=torch.int32)
        starts = _ints([0, *itertools.accumulate(self.query_lens)])
        return sum(counts), table, _ints(self.lengths), starts

    def fa3(
        self, peers: Peers, batch: list[Tensor], q: Tensor, k: Tensor, v: Tensor, q_v: Tensor | None
    ) -> Callable[[], Tensor]:
        """Its schedule is made once, outside the timing, as an engine does for all its layers."""
        table, lengths, starts = batch
        most_new, longest = max(self.query_lens), max(self.lengths)
        shape = (len(lengths), most_new, longest, self.heads, k.shape[2], k.shape[3])
        schedule = peers.fa3.get_scheduler_metadata(
            *shape, lengths, self.dtype, v.shape[3], starts, page_size=self.page, causal=True
        )
        options = {
            "seqused_k": lengths,
            "q_v": q_v,
            "softmax_scale": None if q_v is None else MLA_SCALE,
            "causal": True,
            "block_table": table,
            "scheduler_metadata": schedule,
            "fa_version": 3,
        }
        attend: Callable[..., Tensor] = peers.fa3.flash_attn_varlen_func
        return lambda: attend(q, k, v, most_new, starts, longest, **options)


@dataclass(frozen=True)
class Grouped(_Paged):
    page: int = 16
    kv_heads: int = 8
    dim: int = 128

    def calls(self, peers: Peers) -> Calls:
        pages, table, lengths, starts = self.batch()
        k, v = torch.randn(2, pages, self.page, self.kv_heads, self.dim, dtype=self.dtype)
        q = torch.randn(sum(self.query_lens), self.heads, self.dim, dtype=self.dtype)
        ragged = None if self.new == 1 else starts
        return {
            "FlashAttention 3": self.fa3(peers, [table, lengths, starts], q, k, v, None),
            OURS: lambda: paged_attention(q, k, v, table, lengths, query_starts=ragged)[0],
        }


@dataclass(frozen=True)
class Mla(_Paged):
    def calls(self, peers: Peers) -> Calls:
        pages, table, lengths, starts = self.batch()
        cache = torch.randn(pages, self.page, 1, 576, dtype=self.dtype)
        q = torch.randn(sum(self.query_lens), self.heads, 576, dtype=self.dtype)
        ragged = None if self.new == 1 else starts
        operands = (q[..., 512:], cache[..., 512:], cache[..., :512], q[..., :512])
        calls: Calls = {
            "FlashAttention 3": self.fa3(peers, [table, lengths, starts], *operands),
            OURS: lambda: paged_mla(q, cache, table, lengths, scale=MLA_SCALE, query_starts=ragged)[
                0
            ],
        }
        if self.page == 64:  # It takes no other size.
            by_request = q.view(len(lengths), -1, self.heads, 576)
            schedule, _ = peers.flashmla.get_mla_metadata()  # Its first call fills this in.
            calls["FlashMLA"] = lambda: peers.flashmla.flash_mla_with_kvcache(
                by_request, cache, table, lengths, 512, schedule, None, MLA_SCALE, True
            )[0]
        if self.new == 1:
            calls["vLLM Triton"] = self._triton(peers, q, cache, table, lengths)
        return calls

    def _triton(
        self, peers: Peers, q: Tensor, cache: Tensor, table: Tensor, lengths: Tensor
    ) -> Callable[[], Tensor]:
        splits = min(1 << (max(1, max(self.lengths) // 512) - 1).bit_length(), 264)
        out, lse = q.new_empty(*q.shape[:2], 512), q.new_empty(q.shape[:2])
        parts = torch.empty(*q.shape[:2], splits, 513)
        arguments = (q, cache, cache[..., :512], out, lse, table, lengths, parts, splits, MLA_SCALE)
        options = {"k_scale": torch.tensor(1.0), "v_scale": torch.tensor(1.0), "is_mla": True}

        def call() -> Tensor:
            peers.triton_mla.decode_attention_fwd(*arguments, self.page, **options)
            return out

        return call


@dataclass(frozen=True)
class Sparse:
    """A decode step on the fp8 cache, or one request's prefill on the bf16 one."""

    tokens: int
    heads: int
    fp8: bool = False

    def calls(self, peers: Peers) -> Calls:
        requests, context = (self.tokens, 8192) if self.fp8 else (1, 32768)
        rows = torch.randn(requests * context, 1, 576, dtype=torch.bfloat16)
        cache = (pack_fp8_rows(rows) if self.fp8 else rows).view(len(rows) // 64, 64, 1, -1)
        first_slots = torch.arange(self.tokens)[:, None] % requests * context
        slots = (first_slots + torch.rand(self.tokens, context).topk(TOP_K).indices).int()
        q = torch.randn(self.tokens, self.heads, 576, dtype=torch.bfloat16)
        # FlashMLA takes 64 or 128 heads. Padding them is not timed.
        padded = torch.nn.functional.pad(q, (0, 0, 0, -self.heads % 64))
        schedule, _ = peers.flashmla.get_mla_metadata()
        decode = (padded[:, None], cache, None, None, 512, schedule, None, MLA_SCALE, False, True)
        indices = slots[:, None]

        def flashmla() -> Tensor:
            if self.fp8:
                out = peers.flashmla.flash_mla_with_kvcache(*decode, indices)[0][:, 0]
            else:
                out = peers.flashmla.flash_mla_sparse_fwd(padded, rows, indices, MLA_SCALE)[0]
            return torch.narrow(out, 1, 0, self.heads)

        return {"FlashMLA": flashmla, OURS: lambda: sparse_mla(q, cache, slots, scale=MLA_SCALE)[0]}


_SKEWED = [100_000, *around(63, 1024)]
_FP16 = torch.float16

MAIN: dict[str, Grouped | Mla | Sparse] = {
    "MLA, 16 heads, 128 x 4k": Mla(around(128, 4096), 16),
    "MLA, 16 heads, 1 x 64k": Mla([65536], 16),
    "MLA, 16 heads, 100k + 63 x 1k": Mla(_SKEWED, 16),
    "MLA, 16 heads, 8 x 2k": Mla(around(8, 2048), 16),
    "MLA, 32 heads, 96 x 6k": Mla(around(96, 6144), 32),
    "MLA, 64 heads, 64 x 8k": Mla(around(64, 8192), 64),
    "MLA, 128 heads, 128 x 4k": Mla(around(128, 4096), 128),
    "MLA, 128 heads, 64 x 8k, 2 tokens": Mla(around(64, 8192), 128, new=2),
    "Sparse fp8, 16 heads, 128 tokens": Sparse(128, 16, fp8=True),
    "Sparse fp8, 64 heads, 32 tokens": Sparse(32, 64, fp8=True),
    "Sparse fp8, 128 heads, 128 tokens": Sparse(128, 128, fp8=True),
    "Sparse bf16, 16 heads, 2048 tokens": Sparse(2048, 16),
    "Sparse bf16, 128 heads, 2048 tokens": Sparse(2048, 128),
    "GQA 32/8, 64 x 4k": Grouped(around(64, 4096), 32),
    "GQA 8/1, 1 x 64k": Grouped([65536], 8, kv_heads=1),
    "GQA 32/8, 100k + 63 x 1k": Grouped(_SKEWED, 32),
    "GQA 32/8, prefill 4 x 2k": Grouped([2048] * 4, 32, new=2048),
    "GQA 32/8, 48 decodes + 1k chunk": Grouped([*around(48, 4096), 8192], 32, [1] * 48 + [1024]),
}
OTHER: dict[str, Grouped | Mla | Sparse] = {
    "MLA, 20 heads, 48 x 3k": Mla(around(48, 3072), 20),
    "MLA, 96 heads, 40 x 5k": Mla(around(40, 5120), 96),
    "MLA, 16 heads, 32 x 8k, 3 tokens": Mla(around(32, 8192), 16, new=3),
    "MLA, 40 heads, 24 x 6k, 4 tokens": Mla(around(24, 6144), 40, new=4),
    "MLA, 16 heads, 512 x 512": Mla(around(512, 512), 16),
    "MLA, 128 heads, 1 x 4k": Mla([4096], 128),
    "MLA, 128 heads, 2 x 50k + 30 x 500": Mla([50_000] * 2 + around(30, 500), 128),
    "MLA, 32 heads, 64 x 4k, fp16, page 16": Mla(around(64, 4096), 32, page=16, dtype=_FP16),
    "Sparse fp8, 48 heads, 200 tokens": Sparse(200, 48, fp8=True),
    "Sparse fp8, 128 heads, 4 tokens": Sparse(4, 128, fp8=True),
    "Sparse bf16, 64 heads, 300 tokens": Sparse(300, 64),
    "GQA 28/4, 96 x 3k": Grouped(around(96, 3072), 28, kv_heads=4),
    "GQA 40/8, 32 x 4k, 4 tokens": Grouped(around(32, 4096), 40, new=4),
    "GQA 32/8, 256 x 512": Grouped(around(256, 512), 32),
    "GQA 32/8, 2 x 1k": Grouped(around(2, 1024), 32),
    "GQA 32/32, 16 x 2k, fp16, page 256": Grouped(
        around(16, 2048), 32, page=256, dtype=_FP16, kv_heads=32
    ),
    "GQA 64/8, 64 x 4k, dim 64": Grouped(around(64, 4096), 64, dim=64),
    "GQA 24/8, 48 x 4k, dim 96, page 1": Grouped(around(48, 4096), 24, page=1, dim=96),
    "GQA 16/8, 32 x 4k, dim 256": Grouped(around(32, 4096), 16, dim=256),
    "GQA 28/4, prefill 16k, fp16": Grouped([16384], 28, new=16384, dtype=_FP16, kv_heads=4),
    "GQA 32/8, prefill 32 x 300": Grouped([300] * 32, 32, new=300),
    "GQA 64/8, prefill 2 x 4k, dim 64": Grouped([4096] * 2, 64, new=4096, dim=64),
    "GQA 16/8, prefill 2 x 4k, dim 256": Grouped([4096] * 2, 16, new=4096, dim=256),
}
