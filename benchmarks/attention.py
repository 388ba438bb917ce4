"""MLA decode against gathering the pages and calling fused SDPA, side by side.

    python benchmarks/attention.py

It runs on a GPU if there is one. On a CPU it uses one thread and counts CPU time, and it exits
with 1 unless the kernels are at least twice as fast (geometric mean), have at most twice the
error, and need about the same working memory at 32k of context as at 4k.
"""

from __future__ import annotations

import argparse
import ctypes
import itertools
import os
import platform
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from rich import box
from rich.console import Console
from rich.table import Table
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from backpatch_kernels import paged_mla, sparse_mla

BATCH, PAGE, ROW, LATENT, TOP_K = 8, 64, 576, 512, 2048
SHORT, LONG = 4096, 32768
SCALE = 192**-0.5  # DeepSeek's. With unit normal inputs, logits have a deviation of 1.7.
MIN_SPEEDUP = 2.0
MAX_ERROR_RATIO = 2.0
MAX_GROWTH = 1.1  # A context of several chunks also holds a running sum.


@dataclass(frozen=True)
class Problem:
    q: Tensor
    cache: Tensor
    block_table: Tensor
    seq_lens: Tensor
    slots: Tensor | None

    def ours(self) -> Tensor:
        if self.slots is not None:
            return sparse_mla(self.q, self.cache, self.slots, scale=SCALE)[0]
        return paged_mla(self.q, self.cache, self.block_table, self.seq_lens, scale=SCALE)[0]

    def gather(self) -> Tensor:
        source, index = self.cache, self.block_table
        if self.slots is not None:
            source, index = self.cache.view(-1, ROW), self.slots
        return source.index_select(0, index.view(-1)).view(BATCH, -1, ROW)

    def baseline(self) -> Tensor:
        # Heads as the query axis and the whole row as V: the shapes that take SDPA's fused path.
        rows = self.gather()[:, None]
        out = scaled_dot_product_attention(self.q[:, None], rows, rows, scale=SCALE)
        return out[:, 0, :, :LATENT]

    def exact(self) -> Tensor:
        outs = []
        for q, gathered in zip(self.q.double(), self.gather()):
            rows = gathered.double()
            outs.append((q @ rows.T * SCALE).softmax(1) @ rows[:, :LATENT])
        return torch.stack(outs)


@dataclass(frozen=True)
class Measurement:
    seconds: float
    fastest: float
    error: float
    memory: int


def make_problem(cache: Tensor, heads: int, context: int, *, sparse: bool) -> Problem:
    """A batch over shuffled pages. A sparse one picks random slots of each request's context."""
    device = cache.device
    q = torch.randn(BATCH, heads, ROW, device=device).bfloat16()
    pages = torch.randperm(len(cache), device=device)[: BATCH * context // PAGE]
    block_table = pages.view(BATCH, -1).int()
    slots = None
    if sparse:
        positions = torch.rand(BATCH, context, device=device).topk(TOP_K).indices
        slots = (block_table.gather(1, positions // PAGE) * PAGE + positions % PAGE).int()
    return Problem(q, cache, block_table, block_table.new_full((BATCH,), context), slots)


def seconds_per_call(run: Callable[[], Tensor], device: torch.device) -> float:
    if device.type == "cpu":
        start = time.process_time()
        run()
        return time.process_time() - start
    calls = 20
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        run()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / calls


def peak_memory(run: Callable[[], Tensor], device: torch.device) -> int:
    """The most bytes of tensors that are alive at once during a call, its result included."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        run()
        return torch.cuda.max_memory_allocated() - before
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        run()
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return int(max(itertools.accumulate(event.nbytes() for event in events)))


def measure(problem: Problem, repeats: int) -> list[Measurement]:
    """Ours, then the baseline. Calls alternate, so that a change in load reaches both."""
    device, runs = problem.q.device, (problem.ours, problem.baseline)
    exact = problem.exact()
    errors = [float((run() - exact).norm() / exact.norm()) for run in runs]
    rounds = [[seconds_per_call(run, device) for run in runs] for _ in range(repeats)]
    return [
        Measurement(statistics.median(times), min(times), error, peak_memory(run, device))
        for run, error, times in zip(runs, errors, zip(*rounds))
    ]


def keep_freed_memory() -> None:
    """Stop glibc returning memory to the kernel: page faults would slow only the baseline."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, 2**31 - 1)


def report(results: dict[tuple[str, int], list[Measurement]]) -> bool:
    """Print the table and the verdicts. Returns whether every target holds."""
    table = Table(box=box.MARKDOWN)
    for title in ("Keys", "Heads", "ms", "SDPA ms", "Speed-up", "Error ratio", "MB", "SDPA MB"):
        table.add_column(title, justify="right")
    speedups, error_ratios = [], []
    for (keys, heads), (ours, theirs) in results.items():
        speedups.append(theirs.seconds / ours.seconds)
        error_ratios.append(ours.error / theirs.error)
        times = (f"{side.seconds * 1e3:.2f}" for side in (ours, theirs))
        ratios = (f"{speedups[-1]:.2f}", f"{error_ratios[-1]:.2f}")
        sizes = (f"{side.memory / 1e6:.1f}" for side in (ours, theirs))
        table.add_row(keys, str(heads), *times, *ratios, *sizes)
    Console(width=100).print(table)

    speedup, error_ratio = statistics.geometric_mean(speedups), max(error_ratios)
    growth = max(
        results["32k", heads][0].memory / results["4k", heads][0].memory for _, heads in results
    )
    print(f"Speed-up, geometric mean: {speedup:.2f} (CPU target: at least {MIN_SPEEDUP})")
    # Other load on the machine costs a cache-sized working set more, which sets these two apart.
    best = statistics.geometric_mean(
        theirs.fastest / ours.fastest for ours, theirs in results.values()
    )
    print(f"The same, by each side's fastest call: {best:.2f}")
    print(f"Worst ratio of RMS errors: {error_ratio:.2f} (CPU target: at most {MAX_ERROR_RATIO})")
    print(f"Working memory, 32k over 4k: {growth:.2f} (CPU target: at most {MAX_GROWTH})")
    return speedup >= MIN_SPEEDUP and error_ratio <= MAX_ERROR_RATIO and growth <= MAX_GROWTH


def main() -> int:
    parser = argparse.ArgumentParser(description="Benchmark bf16 MLA decode at batch 8.")
    parser.add_argument("--repeats", type=int, default=9, help="timed calls of each side")
    repeats = parser.parse_args().repeats
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    keep_freed_memory()
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # The profiler announces each use.

    on_cpu = device.type == "cpu"
    name = torch.backends.cpu.get_cpu_capability() if on_cpu else torch.cuda.get_device_name()
    print(f"{device} ({name}), torch {torch.__version__}, median of {repeats}")
    cache = torch.randn(BATCH * LONG // PAGE, PAGE, ROW, device=device).bfloat16()
    shapes = {"4k": (SHORT, False), "32k": (LONG, False), "top-2048": (LONG, True)}
    results = {
        (keys, heads): measure(make_problem(cache, heads, context, sparse=sparse), repeats)
        for keys, (context, sparse) in shapes.items()
        for heads in (16, 128)
    }
    return 0 if report(results) or not on_cpu else 1


if __name__ == "__main__":
    sys.exit(main())
