"""What dcp-stale-lengths costs a decode step on a GPU: patched time over stock time.

    python benchmarks/dcp_graph_cost.py 0.19.1 STOCK PATCHED

STOCK and PATCHED are unpacked wheels of that release. A step is the metadata builder and then a
CUDA graph of 32 layers' attention, for two ranks on one card. It is timed by the host's clock, as
the fix is one launch in the builder. A vLLM whose FlashAttention 3 loads must be installed.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from side_by_side import compare

sys.path.insert(0, str(Path(__file__).parents[1] / "release_matrix/vllm/probes"))

ROUNDS = 300


def microseconds(launch: Callable[[], None]) -> float:
    start = time.perf_counter()
    launch()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1e6


def main(release: str, stock: str, patched: str) -> None:
    os.environ.update(BACKPATCH_RELEASE=release, BACKPATCH_STOCK=stock, BACKPATCH_BUILD=patched)
    os.environ.update(BACKPATCH_TIER="gpu")
    sys.path.insert(0, patched)
    from vllm_harness.flash_attention.batch import Batch
    from vllm_harness.flash_attention.config import ONE_KV_HEAD, Server
    from vllm_harness.flash_attention.graph import CapturedDecode, use_real_kernels

    if not use_real_kernels():
        sys.exit("no vLLM's FlashAttention 3 loads with this torch")
    print(f"vLLM {release} on {torch.cuda.get_device_name()}, torch {torch.__version__}")
    server = Server("default", ONE_KV_HEAD, ranks=2)
    for requests in (1, 64):
        batch = Batch((1,) * requests, (4096,) * requests)
        steps = [
            CapturedDecode(server, batch, captured=batch, stock=is_stock, layers=32)
            for is_stock in (True, False)
        ]
        before, (ratio,) = compare([partial(microseconds, step.launch) for step in steps], ROUNDS)
        print(f"dcp-stale-lengths, decode {requests} x 4k {before:8.1f} us  {ratio:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
