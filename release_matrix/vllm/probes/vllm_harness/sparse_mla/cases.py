"""Server settings, batches of requests, and what unsharded attention makes of them."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import torch
from torch import Tensor

from backpatch_kernels import pack_fp8_rows, sparse_mla, unpack_fp8_rows

LATENT, ROPE, NOPE, VALUE = 512, 64, 64, 128
PAGE = 64
TOP_K = 128
MAX_LENGTH = 320
# Logits spread widely enough that ranks weigh very differently in the merge.
SCALE = 2 * (NOPE + ROPE) ** -0.5
TOLERANCE = 0.06

BF16, SEPARATE, MIXED = "bf16", "fp8 separate prefill and decode", "fp8 mixed batch"


@dataclass(frozen=True)
class Server:
    """How vLLM is started. Tensor parallelism spans the same ranks as DCP."""

    cache: str
    heads: int  # on each rank
    ranks: int = 1
    interleave: int = 1
    comm: str = "ag_rs"
    drafts: int = 0
    gpu_major: int = 9
    replicate_q: bool = False

    @property
    def path(self) -> str:
        """vLLM takes the separate fp8 path from 32 heads on a rank."""
        return BF16 if self.cache == "bf16" else SEPARATE if self.heads >= 32 else MIXED

    def owner(self, positions: Tensor) -> Tensor:
        return positions // self.interleave % self.ranks

    def __str__(self) -> str:
        plain = vars(Server(self.cache, self.heads, self.ranks))
        extras = [f"{name}={value}" for name, value in vars(self).items() if value != plain[name]]
        path = {BF16: "bf16", SEPARATE: "separate", MIXED: "mixed"}[self.path]
        return "-".join([path, f"{self.ranks}x{self.heads}", *extras])


@dataclass(frozen=True)
class Batch:
    """Each request is its count of new tokens and its whole length, in vLLM's order."""

    name: str
    requests: tuple[tuple[int, int], ...]

    def __str__(self) -> str:
        return self.name


# Each has a request so short that some rank holds none of its tokens.
DECODE = Batch("decode", ((1, 300), (1, 1), (1, 131)))
SPECULATIVE = Batch("speculative", ((3, 257), (3, 3)))
PREFILL = Batch("prefill", ((5, 290), (1, 1), (2, 140)))
DECODE_AND_PREFILL = Batch("both", ((1, 200), (1, 2), (3, 9), (3, 270)))
# With no prefill longer than the top-k, vLLM sends the prefills to dense attention.
SHORT_PREFILL = Batch("short", ((1, 200), (3, 100), (2, 3), (2, 2)))
# More than the fp8 prefill workspace holds at once, even on half the cache.
CHUNKED = Batch("chunked", ((5, 300), *((1, 260 + request) for request in range(8)), (1, 1)))


@functools.cache
def up_projections() -> Tensor:
    """For up to 256 heads, the `[NOPE + VALUE, LATENT]` weights that expand a cached row."""
    generator = torch.Generator().manual_seed(0)
    # The first call may come while a layer is built, when the default type is bf16.
    rows = torch.randn(256 + NOPE + VALUE, LATENT, generator=generator, dtype=torch.float32)
    # Heads are overlapping windows of one matrix, which is quick to draw.
    return rows.div(LATENT**0.5).bfloat16().unfold(0, NOPE + VALUE, 1).mT


@functools.cache
def cached_rows(cache: str) -> Tensor:
    """The history of as many requests as any batch has."""
    shape = len(CHUNKED.requests), MAX_LENGTH, LATENT + ROPE
    rows = torch.randn(shape, generator=torch.Generator().manual_seed(2), dtype=torch.float32)
    return rows.bfloat16() if cache == "bf16" else pack_fp8_rows(rows)


@dataclass(frozen=True)
class Inputs:
    """One step's tensors before any sharding. Every process draws the same ones."""

    server: Server
    q: Tensor  # [tokens, all heads, NOPE + ROPE]
    cached: Tensor  # [requests, MAX_LENGTH, row], as the cache stores them
    request_ids: Tensor  # [tokens]
    positions: Tensor  # [tokens]
    top_k: Tensor  # [tokens, TOP_K] positions, or -1

    @classmethod
    def draw(cls, server: Server, batch: Batch) -> Inputs:
        generator = torch.Generator().manual_seed(1)
        tokens = [
            (request, position)
            for request, (new, length) in enumerate(batch.requests)
            for position in range(length - new, length)
        ]
        top_k = torch.full((len(tokens), TOP_K), -1, dtype=torch.int32)
        for token, (_, position) in enumerate(tokens):
            chosen = torch.randperm(position + 1, generator=generator)
            if position >= TOP_K and token % 3 == 2:
                chosen = chosen[server.owner(chosen) == token % server.ranks]  # all on one rank
            top_k[token, : len(chosen)] = chosen[:TOP_K]
        q = torch.randn(len(tokens), server.ranks * server.heads, NOPE + ROPE, generator=generator)
        cached = cached_rows(server.cache)[: len(batch.requests)]
        request_ids, positions = torch.tensor(tokens).T
        return cls(server, q.bfloat16(), cached, request_ids, positions, top_k)

    def new_rows(self) -> Tensor:
        return self._unpacked(self.cached[self.request_ids, self.positions])

    def _unpacked(self, rows: Tensor) -> Tensor:
        return rows if self.server.cache == "bf16" else unpack_fp8_rows(rows)

    def absorbed_q(self) -> Tensor:
        """`[tokens, all heads, LATENT + ROPE]`, as a back end's `forward_mqa` takes it."""
        keys = up_projections()[: self.q.shape[1], :NOPE]
        latent = torch.einsum("thn,hnl->thl", self.q[..., :NOPE].float(), keys.float())
        return torch.cat([latent.bfloat16(), self.q[..., NOPE:]], dim=-1)

    def attend(self, q: Tensor, rank: int | None = None) -> tuple[Tensor, Tensor]:
        """`sparse_mla` in float32 on the unsharded cache, over the top-k or one rank's part."""
        wanted = self.top_k >= 0
        if rank is not None:
            wanted &= self.server.owner(self.top_k) == rank
        slots = torch.where(wanted, self.request_ids[:, None] * MAX_LENGTH + self.top_k, -1)
        return sparse_mla(q.float(), self._unpacked(self.cached).float(), slots.int(), scale=SCALE)

    def layer_output(self) -> Tensor:
        """`[tokens, all heads, VALUE]`."""
        values = up_projections()[: self.q.shape[1], NOPE:]
        latent, _ = self.attend(self.absorbed_q())
        return torch.einsum("thl,hvl->thv", latent, values.float())


def compare(what: str, actual: Tensor, expected: Tensor) -> None:
    """Fail unless two results agree to within bf16 rounding, and say which tokens do not."""
    assert actual.shape == expected.shape, f"{what} is {actual.shape}, not {expected.shape}"
    errors = torch.where(actual == expected, 0, actual.float() - expected.float()).abs()
    errors = errors.nan_to_num(torch.inf, torch.inf).flatten(1).amax(1)
    wrong = (errors > TOLERANCE).nonzero().flatten().tolist()
    zeroed = [token for token in wrong if not actual[token].any()]
    assert not wrong, (
        f"{what} differs from unsharded attention by {errors.max():.3g} in tokens {wrong}"
        + (f"; tokens {zeroed} are zeroed" if zeroed else "")
    )
