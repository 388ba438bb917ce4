"""A FlashInfer wheel on a real GPU, compiled by its own JIT."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from filelock import FileLock
from torch.utils import cpp_extension

from .batches import Batch, MlaBatch, PrefillBatch, Shape
from .build import TARGETS, Build, Target, forget_flashinfer, import_afresh
from .unit import NATIVE, write_unit

_LONG_AGO = 1_500_000_000
_LIMITED_SHARED_MEMORY = {"NVCC_APPEND_FLAGS": f'-include "{NATIVE / "shared_limit.h"}"'}


class GpuBuild(Build):
    device = "cuda"
    workspace_bytes = 128 << 20

    def __init__(self, root: Path, kind: type[Batch], backends: Sequence[str]) -> None:
        """Import the package under `root`, and have its JIT load the back ends."""
        self.multiprocessors = torch.cuda.get_device_properties(0).multi_processor_count
        self.package = import_afresh(root)
        batch = kind(Shape((1,), (1,), page_size=1), device=self.device)

        def load(backend: str) -> None:
            batch.plan(self.package, backend, self._workspace())()
            torch.cuda.synchronize()

        with ThreadPoolExecutor() as pool:
            list(pool.map(load, backends))

    def running_on(self, target: Target, fill: int) -> contextlib.AbstractContextManager[object]:
        return mock.patch.dict(os.environ, BACKPATCH_SHARED_KIB=str(target.shared_kib))

    def capture(self, kernel: str, batch: Batch) -> tuple[torch.cuda.CUDAGraph, torch.Tensor]:
        """The batch as a CUDA graph, and the tensor that each replay writes."""
        target, graph = TARGETS[kernel], torch.cuda.CUDAGraph()
        with self.running_on(target, 0):
            step = batch.plan(self.package, target.backend, self._workspace())
            step()
            with torch.cuda.graph(graph):
                out = step()
        vars(graph)["step"] = step  # it owns the buffers that the graph reads
        return graph, out

    def _workspace(self) -> torch.Tensor:
        return torch.zeros(self.workspace_bytes, dtype=torch.uint8, device=self.device)


@dataclass(frozen=True)
class Builds:
    stock: GpuBuild
    build: GpuBuild  # the one under test

    def compare_with_stock(self, kernel: str, batch: Batch) -> str:
        """Require stock's very bits wherever they are not NaN, and say how long each takes."""
        captured = [each.capture(kernel, batch) for each in (self.stock, self.build)]
        before, after = best_times([graph for graph, _ in captured])
        theirs, ours = (out for _, out in captured)
        assert ((ours == theirs) | theirs.isnan()).all(), "the output is not stock's"
        return f"{kernel}: {after:.0f} µs, {after / before:.3f} times stock's"


@contextlib.contextmanager
def upgraded_in_place(backends: Sequence[str]) -> Iterator[Builds]:
    """Batch MLA. Stock runs first and fills the JIT cache; then the build is installed over it."""
    stock, build, scratch = _folders()
    site = scratch / "site-packages"

    def install_and_load(root: Path) -> GpuBuild:
        forget_flashinfer()
        _install(root, site)
        return GpuBuild(site, MlaBatch, backends)

    # A release's runs share the folder and the cache, so stock is compiled once for all of them.
    with FileLock(scratch / "site.lock"), _jit_variables(scratch, **_LIMITED_SHARED_MEMORY):
        before = install_and_load(stock)
        yield Builds(before, before if build == stock else install_and_load(build))
        forget_flashinfer()


def mla_side_by_side(roots: Sequence[Path], backends: Sequence[str], home: Path) -> list[GpuBuild]:
    """Batch MLA of builds whose modules have different names, such as a stock and a patched one."""
    with _jit_variables(home, **_LIMITED_SHARED_MEMORY):
        return [GpuBuild(root, MlaBatch, backends) for root in roots]


def prefill_side_by_side() -> Builds:
    """FA3 prefill, of which the JIT would compile twelve kernels, for minutes. This takes one."""
    stock, build, scratch = _folders()
    load = cpp_extension.load

    def load_narrowed(name: str, sources: Sequence[str], **options: Any) -> Any:
        unit, headers = write_unit([*map(Path, sources)], Path(options["build_directory"]))
        options["extra_include_paths"].insert(0, str(headers))
        return load(name, [str(unit)], **options)

    with _jit_variables(scratch), mock.patch.object(cpp_extension, "load", load_narrowed):
        # The build goes first: meanwhile stock's own run may compile stock.
        after = GpuBuild(build, PrefillBatch, ["fa3"])
        return Builds(after if build == stock else GpuBuild(stock, PrefillBatch, ["fa3"]), after)


def _folders() -> list[Path]:
    return [Path(os.environ[f"BACKPATCH_{name}"]) for name in ("STOCK", "BUILD", "SCRATCH")]


def _jit_variables(home: Path, **more: str) -> contextlib.AbstractContextManager[object]:
    major, minor = torch.cuda.get_device_capability()
    arch = f"{major}.{minor}{'a' if major == 9 else ''}"
    return mock.patch.dict(os.environ, HOME=str(home), TORCH_CUDA_ARCH_LIST=arch, **more)


def kernels_of_this_gpu() -> list[str]:
    gpu = torch.cuda.get_device_properties(0)
    return [
        name
        for name, target in TARGETS.items()
        if target.shared_kib << 10 <= gpu.shared_memory_per_multiprocessor
        and (target.backend == "fa2" or gpu.major == 9)
    ]


def _install(root: Path, site: Path) -> None:
    """As from an installer's cache: the files are older than any compiled kernel."""
    shutil.rmtree(site, ignore_errors=True)
    no_bytecode = shutil.ignore_patterns("__pycache__")
    shutil.copytree(root / "flashinfer", site / "flashinfer", ignore=no_bytecode)
    for path in site.rglob("*"):
        os.utime(path, (_LONG_AGO, _LONG_AGO))


def best_times(graphs: Sequence[torch.cuda.CUDAGraph]) -> list[float]:
    """In microseconds. In turns, and the best of many: other work may be sharing the card."""
    rounds = [[_microseconds(graph) for graph in graphs] for _ in range(100)]
    return [min(times) for times in zip(*rounds)]


def _microseconds(graph: torch.cuda.CUDAGraph) -> float:
    event: Any = torch.cuda.Event
    start, end = event(enable_timing=True), event(enable_timing=True)
    graph.replay()  # keeps the GPU busy while the timed one is queued
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    return 1000 * float(start.elapsed_time(end))
