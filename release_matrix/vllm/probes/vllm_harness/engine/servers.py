"""The engines that a probe starts, and the requests that each of them serves."""

from __future__ import annotations

from dataclasses import dataclass, replace

TOKENS_PER_STEP = 1024
LONGEST_CONTEXT = 2048
TOP_K = 512

# Each batch's prompt lengths. vLLM gives a step's prefills to dense attention if all of their
# contexts fit the top-k, and otherwise to sparse attention.
BATCHES = {
    "long": (1, 2, 3, 40, 700, 1700),  # sparse, in chunks, and beside decodes
    "short": (1, 2, 3, 17, 300),  # dense
    "resumed": (950, 500),  # the second prompt's second chunk is dense, over a cached context
}


@dataclass(frozen=True)
class Server:
    cache: str  # "bf16" or "fp8"
    heads: int  # of the whole model
    ranks: int = 2
    dcp: bool = True
    comm: str = "ag_rs"
    graphs: bool = False  # capture decodes in CUDA graphs
    drafts: int = 0  # speculative tokens
    interleave: int = 1
    nccl: bool = False  # even where the ranks share a card
    fused_layer: bool = False  # the model class that is opt-in up to 0.28.0
    step_tokens: int = TOKENS_PER_STEP
    lse_factor: float = 1  # a control's deliberate fault
    claims_memory: bool = True  # A control's start-up profile is stock's.

    @property
    def batches(self) -> dict[str, tuple[int, ...]]:
        if self.step_tokens == TOKENS_PER_STEP:
            return BATCHES
        return {"long": (1700,) * -(-self.step_tokens // 1700)}

    @property
    def path(self) -> str:
        if self.cache == "bf16":
            return "bf16"
        return "fp8 mixed batch" if self.heads // self.ranks < 32 else "fp8 separate"

    def references(self) -> tuple[Server, Server]:
        """Two correct runs without DCP: on the fewest ranks that can, and on these ranks."""
        same_ranks = Server(self.cache, self.heads, self.ranks, dcp=False)
        # Stock's sparse prefill pads a rank's heads only if they divide 64.
        fewest = 1 if self.heads in (32, 64, 128) else self.heads // 32
        return replace(same_ranks, ranks=fewest), same_ranks

    def __str__(self) -> str:
        parts = [
            self.path.replace(" ", "_"),
            f"{self.ranks}x{self.heads // self.ranks}",
            self.comm if self.dcp else "unsharded",
            "graphs" if self.graphs else "",
            "speculative" if self.drafts else "",
            "interleaved" if self.interleave > 1 else "",
            "nccl" if self.nccl else "",
            "fused" if self.fused_layer else "",
            f"{self.step_tokens}_tokens" if self.step_tokens != TOKENS_PER_STEP else "",
            "wrong_lse" if self.lse_factor != 1 else "",
            "" if self.claims_memory else "unclaimed",
        ]
        return "-".join(filter(None, parts))


def new_tokens(request: int) -> int:
    """Requests end at different steps, so that a graph's batch is padded."""
    return 12 - request
