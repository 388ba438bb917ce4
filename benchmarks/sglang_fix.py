"""What prefix-lse costs on a GPU: patched time over stock time.

    python benchmarks/sglang_fix.py 0.5.16 STOCK PATCHED

STOCK and PATCHED are unpacked wheels of that release, and FlashInfer and sgl_kernel must be
installed. A case is one layer's chunked-prefix attention, without the projections before and after
it. SGLang prefills outside CUDA graphs, so the time is the clock's, host included: the median of
rounds that take the two builds' calls of FlashInfer in turn.
"""

from __future__ import annotations

import argparse
import os
import runpy
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from side_by_side import compare

LAYERS = 10  # in one round
ROUNDS = 200
# Each request's cached and new tokens, and the chunk's length. By default, less than 8k cached
# tokens do not take this path.
CASES = {
    "8k cached + 16": ([8192], [16], 8192),
    "8k cached + 2k": ([8192], [2048], 8192),
    "4 x (16k cached + 512)": ([16384] * 4, [512] * 4, 8192),
}


def microseconds(layer: Callable[[], object], runner: Any, forward: object) -> float:
    runner.forward = forward
    torch.cuda.synchronize()
    started = time.perf_counter()
    for _ in range(LAYERS):
        layer()
    torch.cuda.synchronize()
    return 1e6 * (time.perf_counter() - started) / LAYERS


@torch.no_grad()  # as in SGLang
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release")
    parser.add_argument("stock", type=Path)
    parser.add_argument("patched", type=Path)
    options = parser.parse_args()
    os.environ.update(BACKPATCH_TIER="gpu", BACKPATCH_RELEASE=options.release)
    sys.path[:0] = map(
        str, [options.patched, Path(__file__).parents[1] / "release_matrix/sglang/probes"]
    )
    from sglang_harness.release import chunk_runner_class
    from sglang_harness.step import Step

    runner = chunk_runner_class()
    patched = runner.forward
    if not hasattr(patched, "__wrapped__"):
        parser.error(f"{options.patched} does not have prefix-lse")
    stock_module = options.stock.joinpath(*runner.__module__.split(".")).with_suffix(".py")
    stock = runpy.run_path(str(stock_module))[runner.__name__].forward
    print(torch.cuda.get_device_name())
    for name, shape in CASES.items():
        layer = Step(*shape).launcher("flashinfer")
        layer()
        timers = [partial(microseconds, layer, runner, forward) for forward in (stock, patched)]
        before, (ratio,) = compare(timers, ROUNDS)
        print(f"{name:24} {before:8.0f} µs {ratio:7.3f}")


if __name__ == "__main__":
    main()
