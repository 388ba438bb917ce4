"""What the fixes to vLLM's kernels cost on a GPU: patched time over stock time.

    python benchmarks/vllm_fixes.py 0.23.0 STOCK PATCHED [--only WORD]

STOCK and PATCHED are unpacked wheels of that release. Only a few of their files are loaded, so any
torch serves, and base2-lse needs FlashInfer. Each case is captured in a CUDA graph, the builds
are replayed in turn.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from side_by_side import compare
from torch import Tensor

os.environ["BACKPATCH_TIER"] = "gpu"
sys.path.insert(0, str(Path(__file__).parents[1] / "release_matrix/vllm/probes"))

from vllm_harness import flashinfer_calls
from vllm_harness.tier import DEVICE
from vllm_harness.triton_ops.decode import Decode
from vllm_harness.triton_ops.release import ops
from vllm_harness.triton_ops.ultraquant import Request
from vllm_harness.triton_ops.unified import FP8, Step
from vllm_harness.versions import since

Launch = Callable[[], object]
Case = Callable[[str], Launch]  # from a build's folder

LAUNCHES = 10  # in one graph


def noise(*shape: int, dtype: torch.dtype = torch.bfloat16) -> Tensor:
    return torch.randn(shape, device=DEVICE).to(dtype)


def layout(requests: int, length: int, page: int) -> tuple[Tensor, Tensor]:
    table = torch.randperm(requests * length // page, dtype=torch.int32, device=DEVICE)
    return table.view(requests, -1), table.new_full((requests,), length)


def unified(
    requests: int, new: int, length: int, dtype: torch.dtype, softcap: float | None = None
) -> Case:
    """32 heads of 128 over 8 KV heads."""
    keys, values = noise(2, requests * length // 32, 32, 8, 128, dtype=dtype)
    q = noise(requests * new, 32, 128, dtype=dtype)
    table, lengths = layout(requests, length, 32)
    return Step(q, keys, values, table, lengths, 128**-0.5, softcap=softcap, segments=16).launcher


def mla(requests: int, heads: int, length: int, splits: int) -> Case:
    q, cache = noise(requests, heads, 576), noise(requests * length // 16, 16, 1, 576)
    return Decode(q, cache, *layout(requests, length, 16), value_dim=512, splits=splits).launcher


def merge(tokens: int) -> Case:
    out, first, second = noise(3, tokens, 32, 128)
    lses = noise(2, 32, tokens, dtype=torch.float32)
    return lambda root: partial(
        ops("triton_merge_attn_states", root).merge_attn_states,
        out,
        first,
        lses[0],
        second,
        lses[1],
    )


def correct_shard(tokens: int) -> Case:
    out, lses = noise(tokens, 128, 512), noise(8, tokens, 128, dtype=torch.float32)
    return lambda root: partial(ops("common", root).correct_attn_out, out, lses, 0, None)


def combine_shards(tokens: int) -> Case:
    received = noise(8, tokens, 16, 514)
    return lambda root: partial(
        ops("dcp_alltoall", root)._dcp_a2a_unpack_combine, received, 512, 2, False, True
    )


def flashinfer_prefill(new: int, cached: int) -> Case:
    """16 heads of 64, where the attention is cheaper beside the LSE's copy than in any model."""
    q = noise(new, 16, flashinfer_calls.DIM, dtype=torch.float16)
    kv = noise(2, cached + new, *q.shape[1:], dtype=q.dtype)
    return partial(flashinfer_calls.mla_prefill, q, kv, "flashinfer")


def ultraquant(new: int, length: int) -> Case:
    return partial(Request(new, length, heads=8).launcher, 1024)


STEPS = {"decode 64 x 4k": (64, 1, 4096), "decode 4 x 32k": (4, 1, 32768)}
STEPS["prefill 2 x 2k"] = (2, 2048, 2048)
CASES: dict[str, Callable[[], Case]] = {
    **{
        f"{fix}, {name}": partial(unified, *step, dtype, softcap)
        for fix, dtype, softcap in [
            ("masked-tile", torch.bfloat16, None),
            ("softcap-overflow", torch.bfloat16, 50.0),
            ("fp8-weights, fp8-scales", FP8, None),
        ]
        for name, step in STEPS.items()
    },
    "decode-overflow, 16 heads, 64 x 4k": partial(mla, 64, 16, 4096, 8),
    "decode-overflow, 128 heads, 8 x 16k": partial(mla, 8, 128, 16384, 32),
    "empty-merge, 2048 tokens": partial(merge, 2048),
    "dcp-empty-shard, ag_rs, 128 tokens": partial(correct_shard, 128),
    "dcp-empty-shard, a2a, 128 tokens": partial(combine_shards, 128),
    "base2-lse, 2k after 2k": partial(flashinfer_prefill, 2048, 2048),
    "base2-lse, 128 after 8k": partial(flashinfer_prefill, 128, 8192),
    "ultraquant-masked-tile, decode 4k": partial(ultraquant, 1, 4096),
    "ultraquant-masked-tile, prefill 2k": partial(ultraquant, 2048, 2048),
}


def repeated(launch: Launch, *, eager: bool) -> Launch:
    def run() -> None:
        for _ in range(LAUNCHES):
            launch()

    launch()  # compiles
    if eager:
        return run
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run()
    return graph.replay


def microseconds(run: Launch) -> float:
    start, end = (torch.Event(DEVICE, enable_timing=True) for _ in range(2))
    start.record()
    run()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) * 1000 / LAUNCHES


@torch.inference_mode()  # as in vLLM
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release")
    parser.add_argument("stock")
    parser.add_argument("patched", nargs="+")
    parser.add_argument("--only", default="", help="the cases whose names hold this")
    parser.add_argument("--eager", action="store_true", help="no graph, so the host counts too")
    parser.add_argument("--rounds", type=int, default=100)
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("this benchmark needs a GPU")
    os.environ["BACKPATCH_RELEASE"] = options.release
    print(f"vLLM {options.release} on {torch.cuda.get_device_name()}, torch {torch.__version__}")
    for name in [name for name in CASES if options.only in name]:
        if name.startswith("ultraquant") and not since("0.32.0"):
            continue
        case = CASES[name]()
        launches = [case(root) for root in (options.stock, *options.patched)]
        runs = [repeated(launch, eager=options.eager) for launch in launches]
        stock, ratios = compare([partial(microseconds, run) for run in runs], options.rounds)
        print(f"{name:44} {stock:8.1f} us ", *(f"{ratio:.3f}" for ratio in ratios), flush=True)


if __name__ == "__main__":
    main()
