"""Imports a few files of a release without the rest of vLLM, which takes seconds to load.

The named modules and the bundled package are the release's own. Every other module of the release
is an inert stand-in, and one that the release lacks is an ImportError.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import torch

from .stand_ins import StandInModule
from .tier import load_triton

Members = Mapping[str, Mapping[str, object]]


class _Hopper:
    """vLLM's `current_platform`."""

    dispatch_key = "CUDA"

    def fp8_dtype(self) -> torch.dtype:
        return torch.float8_e4m3fn

    def is_cuda(self) -> bool:
        return True

    is_cuda_alike = is_cuda

    def register_custom_kv_cache_specs(self, _config: object) -> None:
        """It has none."""

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("is_"):
            raise AttributeError(name)
        return lambda *_: False


def _surroundings() -> Members:
    triton = load_triton()
    return {
        "vllm.envs": {"VLLM_BATCH_INVARIANT": False},
        "vllm.logger": {"init_logger": lambda _: mock.Mock()},
        "vllm.model_executor.layers.batch_invariant": {"vllm_is_batch_invariant": lambda: False},
        "vllm.platforms": {"current_platform": _Hopper()},
        "vllm.triton_utils": {"HAS_TRITON": True, "triton": triton, "tl": triton.language},
        "vllm.v1.worker.workspace": {"is_workspace_manager_initialized": lambda: False},
    }


class Excerpt(MetaPathFinder, Loader):
    """The `real` modules of the release in `root`. A process may hold several excerpts."""

    def __init__(self, root: str, real: Sequence[str], members: Members | None = None) -> None:
        self._root = root
        self._real = real
        self._members = {**_surroundings(), **(members or {})}
        self._modules: dict[str, ModuleType] = {}

    def module(self, *homes: str) -> Any:
        """The first of these modules that the release has, as files move between releases."""
        for name in homes:
            if Path(self._root, *name.split(".")).with_suffix(".py").exists():
                with self.active():
                    return import_module(name)
        raise ImportError(f"{self._root} has none of {', '.join(homes)}")

    @contextmanager
    def active(self) -> Iterator[None]:
        """Let `import vllm` mean this excerpt, for code that imports as it runs."""
        others = _take_modules()
        sys.modules.update(self._modules)
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            self._modules = _take_modules()
            sys.modules.update(others)

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not _is_vllm(fullname):
            return None
        found = PathFinder.find_spec(fullname, [self._root] if path is None else path)
        if found is None or fullname in self._real or fullname.startswith("vllm._backpatch"):
            return found
        found.loader = self
        return found

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return StandInModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(self._members.get(module.__name__, {}))


def _is_vllm(name: str) -> bool:
    return name.partition(".")[0] == "vllm"


def _take_modules() -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if _is_vllm(name)}
