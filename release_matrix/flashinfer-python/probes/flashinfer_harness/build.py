"""An unpacked FlashInfer wheel, imported and run with its native boundary replaced."""

from __future__ import annotations

import contextlib
import functools
import importlib
import math
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch.utils import cpp_extension

from .batches import LATENT, ROPE, SCALE, Batch, Shape
from .extension import Extension, Gpu
from .toolchain import compile_module


@dataclass(frozen=True)
class Target:
    backend: str
    gpu: Gpu


# The FA2 launcher picks its KV tile by the size of shared memory.
TARGETS = {
    "fa2-tile16": Target("fa2", Gpu(shared_kib=100)),  # sm_86, sm_89
    "fa2-tile32": Target("fa2", Gpu(shared_kib=164)),  # sm_80
    "fa2-tile64": Target("fa2", Gpu(shared_kib=228)),  # sm_90
    "fa3": Target("fa3", Gpu(shared_kib=228)),
}
_ARCHES = {"fa2": "compute_80", "fa3": "compute_90a"}
_DEFAULT_STREAM = SimpleNamespace(cuda_stream=0)


@dataclass(frozen=True)
class Module:
    """What the release's JIT asks torch to build."""

    directory: Path  # where torch would look for an earlier result
    sources: tuple[Path, ...]
    includes: tuple[Path, ...]
    flags: tuple[str, ...]


@dataclass(frozen=True)
class Result:
    out: torch.Tensor
    was_split: bool  # the kernel left partial results in its workspace


class Build:
    def __init__(self, root: Path, home: Path, cache: Path) -> None:
        """Import the package under `root`. It sees `home` as the user's; compiles go in `cache`."""
        self.headers = root / "flashinfer" / "data" / "include"
        self._home = home
        self._cache = cache
        self._extensions: dict[str, Extension] = {}
        self._call: Callable[..., Any] = mock.Mock()
        with self._native_boundary():
            self._package = _import_afresh(root / "flashinfer")

    def module(self, backend: str) -> Module:
        """Run the release's JIT, and compile nothing."""
        self._call = mock.Mock()
        with self._native_boundary():
            wrapper = self._plan(backend, Batch(Shape((1,), (1,), 1)), torch.empty(0))
        module: Module = wrapper._cached_module.request
        return module

    def compile(self, backend: str, *extra_flags: str) -> None:
        """Compile a back end once, with the flags that its JIT asks for."""
        if backend not in self._extensions:
            module = self.module(backend)
            # PTX is all that is needed, and -O3 would only slow down the host compiler.
            flags = [flag for flag in module.flags if not flag.startswith(("-gencode", "-O"))]
            flags += [f"-gencode=arch={_ARCHES[backend]},code={_ARCHES[backend]}", *extra_flags]
            compiled = compile_module(module.sources, module.includes, flags, self._cache)
            self._extensions[backend] = Extension(compiled)

    def attend(self, target: Target, batch: Batch) -> Result:
        """Plan and run a batch, as a server would. If its stale value is NaN, so is all scratch."""
        self.compile(target.backend)
        gpu = replace(target.gpu, shared_fill=0xFF if math.isnan(batch.stale) else 0)
        self._call = functools.partial(self._extensions[target.backend].call, gpu)
        workspace = torch.full((1 << 21,), gpu.shared_fill, dtype=torch.uint8)
        with self._native_boundary():
            wrapper = self._plan(target.backend, batch, workspace)
            q, cache = (torch.split(each, [LATENT, ROPE], -1) for each in (batch.q, batch.cache))
            out = wrapper.run(*q, *cache)
        return Result(out, was_split=bool((workspace != gpu.shared_fill).any()))

    def log(self) -> str:
        return Path(self._package.jit.FLASHINFER_WORKSPACE_DIR, "flashinfer_jit.log").read_text()

    def _plan(self, backend: str, batch: Batch, workspace: torch.Tensor) -> Any:
        wrapper = self._package.mla.BatchMLAPagedAttentionWrapper(workspace, backend=backend)
        wrapper.plan(
            batch.query_starts,
            batch.page_starts,
            batch.pages,
            batch.kv_lens,
            num_heads=batch.shape.heads,
            head_dim_ckv=LATENT,
            head_dim_kpe=ROPE,
            page_size=batch.shape.page_size,
            causal=True,
            sm_scale=SCALE,
            q_data_type=batch.q.dtype,
            kv_data_type=batch.cache.dtype,
        )
        return wrapper

    @contextlib.contextmanager
    def _native_boundary(self) -> Iterator[None]:
        allocate = torch.empty

        def empty(*shape: Any, pin_memory: bool = False, **options: Any) -> torch.Tensor:
            return allocate(*shape, **options)

        with contextlib.ExitStack() as stack:
            for patch in (
                mock.patch.dict(os.environ, HOME=str(self._home), TORCH_CUDA_ARCH_LIST="8.0"),
                mock.patch.object(cpp_extension, "load", self._load),
                mock.patch.object(torch, "empty", empty),
                # An output that the kernel never writes must not pass on what was there before.
                mock.patch.object(torch, "empty_like", lambda like: torch.full_like(like, 1e4)),
                mock.patch.object(torch.cuda, "current_stream", return_value=_DEFAULT_STREAM),
            ):
                stack.enter_context(patch)
            yield

    def _load(self, name: str, sources: Sequence[str], **options: Any) -> SimpleNamespace:
        """Stands in for torch's extension loader."""
        request = Module(
            directory=Path(options["build_directory"]),
            sources=tuple(map(Path, sources)),
            includes=tuple(map(Path, options["extra_include_paths"])),
            flags=(*cpp_extension.COMMON_NVCC_FLAGS, *options["extra_cuda_cflags"]),
        )
        module = SimpleNamespace(request=request, plan=self._bind("plan"), run=self._bind("run"))
        setattr(torch.ops, name, module)
        return module

    def _bind(self, name: str) -> Callable[..., Any]:
        def function(*arguments: Any) -> Any:
            return self._call(name, *arguments)

        vars(function)["default"] = function  # as on a torch operator
        return function


def _import_afresh(package: Path) -> Any:
    """Import a package even if another copy is loaded. The first copy keeps the name."""
    names = [name for name in sys.modules if name.partition(".")[0] == package.name]
    earlier = {name: sys.modules.pop(name) for name in names}
    try:
        with mock.patch.object(sys, "path", [str(package.parent), *sys.path]):
            return importlib.import_module(package.name)
    finally:
        sys.modules.update(earlier)
