"""What vLLM's start-up profile sees under sparse DCP, beside what a full step then takes.

    python benchmarks/dcp_memory.py 0.29.0 BUILD [BUILD...] [--ranks 4] [--heads 16] [--cache fp8]

Each BUILD is an unpacked wheel of that release, stock or patched, that loads with this Python. It
serves the GPU probe's model in the whole engine. The figures are one rank's, without what stays
allocated.
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[1] / "release_matrix/vllm/probes"))

from vllm_harness.engine.fleet import EngineFailed, Fleet
from vllm_harness.engine.servers import Server


def measure(build: Path, server: Server) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            result = Fleet(build.absolute(), Path(scratch)).result(server, "long")
        except EngineFailed as error:
            return f"{build}: {error}"
    profiled, taken = (result[name] / 2**30 for name in ("profiled_bytes", "step_bytes"))
    return f"{build}: {server}: the profile sees {profiled:.2f} GiB, and a step takes {taken:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release")
    parser.add_argument("builds", nargs="+", type=Path)
    parser.add_argument("--ranks", type=int, default=4)
    parser.add_argument("--heads", type=int, default=16, help="on each rank")
    parser.add_argument("--cache", choices=["bf16", "fp8"], default="fp8")
    parser.add_argument("--comm", choices=["ag_rs", "a2a"], default="ag_rs")
    parser.add_argument("--tokens", type=int, default=8192, help="in a step, up to 10,200")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("this benchmark needs a GPU")
    os.environ["BACKPATCH_RELEASE"] = options.release
    heads = options.ranks * options.heads
    server = Server(
        options.cache, heads, options.ranks, comm=options.comm, step_tokens=options.tokens
    )
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    with ThreadPoolExecutor() as pool:
        for line in pool.map(lambda build: measure(build, server), options.builds):
            print(line, flush=True)


if __name__ == "__main__":
    main()
