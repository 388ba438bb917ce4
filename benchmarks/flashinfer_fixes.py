"""What the fixes to FlashInfer's batch MLA cost on a GPU: patched time over a baseline's.

    python benchmarks/flashinfer_fixes.py BASELINE PATCHED [--kernel fa2-tile16 ...]

Both are unpacked wheels, which their own JIT compiles. The baseline is the stock release, but for
0.2.1's 16-row tile, where stock loads nothing: take 0.2.1.post1, which has upstream's fix. Each
time is the best of 100 replays of a CUDA graph, with the two builds in turn.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[1] / "release_matrix/flashinfer-python/probes"))

from flashinfer_harness.batches import MlaBatch, Shape
from flashinfer_harness.build import TARGETS
from flashinfer_harness.gpu_build import best_times, kernels_of_this_gpu, mla_side_by_side

CASES = {
    "decode, 16 heads, 64 x 4k": Shape((1,) * 64, (4001,) * 64, page_size=64),
    "decode, 128 heads, 64 x 4k": Shape((1,) * 64, (4001,) * 64, page_size=64, heads=128),
    "prefill, 16 heads, 2 x 2k": Shape((2001,) * 2, (2001,) * 2, page_size=64),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", type=Path)
    parser.add_argument("patched", type=Path)
    parser.add_argument("--kernel", nargs="+", choices=TARGETS, help="fa3 needs 0.2.2 or later")
    options = parser.parse_args()
    kernels = options.kernel or kernels_of_this_gpu()
    backends = sorted({TARGETS[kernel].backend for kernel in kernels})
    print(torch.cuda.get_device_name())
    with tempfile.TemporaryDirectory() as scratch:
        builds = mla_side_by_side([options.baseline, options.patched], backends, Path(scratch))
        for kernel in kernels:
            for name, shape in CASES.items():
                batch = MlaBatch(shape, device="cuda")
                before, after = best_times([build.capture(kernel, batch)[0] for build in builds])
                print(
                    f"{kernel:11} {name:27} {before:6.0f} µs {after:6.0f} µs {after / before:7.3f}"
                )


if __name__ == "__main__":
    main()
