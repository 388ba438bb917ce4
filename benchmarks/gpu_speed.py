"""The kernels beside FlashMLA, FlashAttention 3 and vLLM's Triton MLA, on one Hopper GPU.

    python benchmarks/gpu_speed.py [--only WORD] [--json FILE] [--plot FILE]

It needs torch 2.11, and fetches the peers from vLLM 0.26.0's wheel on its first run. A time is the
median replay of a CUDA graph with the L2 cache flushed. It exits with 1 if a result disagrees with
a peer's, or if the main cases miss a target.
"""

from __future__ import annotations

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
import triton
from gpu_cases import MAIN, OTHER, OURS, Calls
from gpu_peers import fetch_peers, load_peers
from torch import Tensor

MIN_MEAN, MIN_RATIO, MAX_HOST_RATIO, MAX_ERROR = 1.05, 0.8, 2.0, 0.01
HOST_CALLS = 20


@dataclass(frozen=True)
class Result:
    """Microseconds on the GPU and on the host, for us and for the fastest peer."""

    case: str
    gpu: float
    peer: str
    peer_gpu: float
    host: float
    peer_host: float
    error: float

    @property
    def ratio(self) -> float:
        return self.peer_gpu / self.gpu


def host_time(call: Callable[[], Tensor]) -> float:
    runs = []
    for _ in range(3):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(HOST_CALLS):
            call()
        runs.append(1e6 * (time.perf_counter() - start) / HOST_CALLS)
    return statistics.median(runs)


def gpu_time(call: Callable[[], Tensor]) -> float:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    return 1e3 * float(triton.testing.do_bench(graph.replay, 10, 60, return_mode="median"))


def compare(case: str, calls: Calls) -> Result:
    outputs = {name: call().float().flatten() for name, call in calls.items()}
    # Forwards and then backwards, as a card that has warmed up runs slower.
    times = dict.fromkeys(calls, 0.0)
    for name in (*calls, *reversed(calls)):
        times[name] += gpu_time(calls[name]) / 2
    peer = min(calls.keys() - {OURS}, key=times.__getitem__)
    error = float((outputs[OURS] - outputs[peer]).norm() / outputs[peer].norm())
    hosts = host_time(calls[OURS]), host_time(calls[peer])
    return Result(case, times[OURS], peer, times[peer], *hosts, error)


def print_row(result: Result) -> None:
    times = f"{result.gpu:.1f} | {result.peer_gpu:.1f} | {result.peer} | {result.ratio:.2f}"
    print(f"| {result.case} | {times} | {result.host:.0f} / {result.peer_host:.0f} |", flush=True)


def mean_ratio(results: list[Result]) -> float:
    return statistics.geometric_mean(result.ratio for result in results)


def missed_targets(main: list[Result], other: list[Result]) -> list[str]:
    missed = [
        f"{r.case}: differs by {r.error:.1e}" for r in main + other if not r.error < MAX_ERROR
    ]
    missed += [f"{r.case}: under {MIN_RATIO}x" for r in main if r.ratio < MIN_RATIO]
    missed += [f"{r.case}: slow host" for r in main if r.host > MAX_HOST_RATIO * r.peer_host]
    if len(main) == len(MAIN) and mean_ratio(main) < MIN_MEAN:
        missed.append(f"the geometric mean is under {MIN_MEAN}x")
    return missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", metavar="WORD", help="cases whose name has this")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the figures here")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw them, with matplotlib")
    parser.add_argument(
        "--peers", type=Path, default=Path("reports/peers"), help="where the peers are kept"
    )
    options = parser.parse_args()
    if not torch.cuda.is_available() or torch.cuda.get_device_capability() != (9, 0):
        parser.error("the peers run only on a Hopper GPU, and there is none")
    if not options.peers.exists():
        fetch_peers(options.peers)
    peers = load_peers(options.peers)
    torch.set_default_device("cuda")
    torch.manual_seed(0)
    setup = (
        f"{torch.cuda.get_device_name()}, torch {torch.__version__}, Triton {triton.__version__}"
    )
    print(setup)

    groups: dict[str, list[Result]] = {}
    for title, cases in {"Main cases": MAIN, "Other shapes": OTHER}.items():
        results = groups[title] = []
        print(f"\n| {title} | µs | Peer's µs | Fastest peer | Ratio | Host µs / peer's |")
        print("|---|--:|--:|---|--:|--:|")
        for name, case in cases.items():
            if options.only in name:
                results.append(compare(name, case.calls(peers)))
                print_row(results[-1])
        if results:
            print(f"| **Geometric mean** | | | | **{mean_ratio(results):.2f}** | |")

    if options.json:
        figures = {title: list(map(asdict, results)) for title, results in groups.items()}
        options.json.write_text(json.dumps({"setup": setup, **figures}, indent=1))
    if options.plot:
        from gpu_plot import draw_ratios

        ratios = {title: {r.case: r.ratio for r in results} for title, results in groups.items()}
        draw_ratios(ratios, setup, options.plot)
    missed = missed_targets(*groups.values())
    print(*missed, sep="\n", file=sys.stderr)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
