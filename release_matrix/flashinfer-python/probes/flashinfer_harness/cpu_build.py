"""An unpacked FlashInfer wheel, imported and run with its native boundary replaced."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch.utils import cpp_extension

from .batches import Batch, Shape
from .build import Build, Target, import_afresh
from .extension import Extension, Gpu
from .toolchain import Module, compile_module

_DEFAULT_STREAM = SimpleNamespace(cuda_stream=0)
_FUNCTIONS = ("plan", "run", "paged_run", "ragged_run")
_UNWRITTEN = 1e4


class CpuBuild(Build):
    device = "cpu"
    multiprocessors = 2
    workspace_bytes = 2 << 20

    def __init__(self, root: Path, home: Path, cache: Path) -> None:
        """Import the package under `root`. It sees `home` as the user's; compiles go in `cache`."""
        self.headers = root / "flashinfer" / "data" / "include"
        self._home = home
        self._cache = cache
        self._extensions: dict[Module, Extension] = {}
        self._call: Callable[..., Any] = mock.Mock()
        with self._native_boundary():
            self.package = import_afresh(root)
        if spec := getattr(self.package.jit.core, "JitSpec", None):  # from 0.2.6
            spec.write_ninja = lambda spec: None
            spec.build_and_load = lambda spec: self._load_spec(spec)

    @contextlib.contextmanager
    def running_on(self, target: Target, fill: int) -> Iterator[None]:
        gpu = Gpu(target.shared_kib, self.multiprocessors, fill)
        self._call = lambda module, *call: self._extension(module).call(gpu, *call)
        with self._native_boundary():
            yield

    def modules_for(self, action: Callable[[Any], object]) -> list[Module]:
        """The modules that `action(flashinfer)` calls. Nothing is compiled."""
        self._call = calls = mock.Mock()
        with self._native_boundary():
            action(self.package)
        return [call.args[0] for call in calls.call_args_list]

    def module(self, kind: type[Batch], backend: str) -> Module:
        batch = kind(Shape((1,), (1,), page_size=1))
        return self.modules_for(lambda package: batch.plan(package, backend, torch.empty(0)))[0]

    def compile_strictly(self, module: Module) -> None:
        compile_module(module, self._cache, strict=True)

    def log(self) -> str:
        folder = self.package.jit.env.FLASHINFER_WORKSPACE_DIR
        return Path(folder, "flashinfer_jit.log").read_text()

    def _extension(self, module: Module) -> Extension:
        if module not in self._extensions:
            self._extensions[module] = Extension(compile_module(module, self._cache))
        return self._extensions[module]

    @contextlib.contextmanager
    def _native_boundary(self) -> Iterator[None]:
        allocate = torch.empty

        def empty(*shape: Any, pin_memory: bool = False, **options: Any) -> torch.Tensor:
            tensor = allocate(*shape, **options)
            # An output that the kernel never writes must not pass on what was there before.
            return tensor.fill_(_UNWRITTEN) if tensor.is_floating_point() else tensor

        with contextlib.ExitStack() as stack:
            for patch in (
                mock.patch.dict(os.environ, HOME=str(self._home), TORCH_CUDA_ARCH_LIST="8.0"),
                mock.patch.object(cpp_extension, "load", self._load),
                # 0.2.6 imports this, which torch has since dropped.
                mock.patch.object(cpp_extension, "_get_pybind11_abi_build_flags", create=True),
                mock.patch.object(torch, "empty", empty),
                mock.patch.object(torch, "empty_like", lambda t: torch.full_like(t, _UNWRITTEN)),
                mock.patch.object(torch.cuda, "current_stream", return_value=_DEFAULT_STREAM),
            ):
                stack.enter_context(patch)
            yield

    def _load(self, name: str, sources: Sequence[str], **options: Any) -> SimpleNamespace:
        """Stands in for torch's extension loader."""
        module = Module(
            directory=Path(options["build_directory"]),
            sources=tuple(map(Path, sources)),
            includes=tuple(map(Path, options["extra_include_paths"])),
            flags=("--expt-relaxed-constexpr", *options["extra_cuda_cflags"]),
        )
        loaded = SimpleNamespace(**{each: self._bind(module, each) for each in _FUNCTIONS})
        setattr(torch.ops, name, loaded)
        return loaded

    def _load_spec(self, spec: Any) -> SimpleNamespace:
        """Stands in for FlashInfer's own loader."""
        paths = self.package.jit.env
        includes = [paths.FLASHINFER_INCLUDE_DIR, paths.FLASHINFER_CSRC_DIR]
        return self._load(
            spec.name,
            spec.sources,
            build_directory=spec.ninja_path.parent,
            extra_include_paths=[*includes, *paths.CUTLASS_INCLUDE_DIRS],
            extra_cuda_cflags=spec.extra_cuda_cflags,
        )

    def _bind(self, module: Module, name: str) -> Callable[..., Any]:
        function = functools.partial(lambda *call: self._call(*call), module, name)
        vars(function)["default"] = function  # as on a torch operator
        return function
