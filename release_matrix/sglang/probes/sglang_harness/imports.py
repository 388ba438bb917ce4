"""Imports a few of a build's modules as they are, and makes everything else that they import inert.

SGLang's modules import most of the server, and dozens of libraries. Only attention matters here.
"""

from __future__ import annotations

import sys
from collections.abc import Collection, Mapping, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any


class _InertType(type):
    def __getattr__(cls, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return Inert

    def __bool__(cls) -> bool:
        return False


class Inert(metaclass=_InertType):
    """A base class, a decorator or a function. As the answer to any question, it is no."""

    def __init__(self, *_args: object, **_kwargs: object) -> None:
        pass

    def __call__(self, *args: object, **_kwargs: object) -> object:
        return args[0] if args else self

    def __bool__(self) -> bool:
        return False

    def __getattr__(self, name: str) -> Any:
        return Inert()


class _InertModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return type(name, (Inert,), {})


class _Finder(MetaPathFinder, Loader):
    def __init__(
        self,
        real: Collection[str],
        libraries: Collection[str],
        members: Mapping[str, Mapping[str, object]],
    ) -> None:
        self._real = tuple(f"{name}." for name in real)
        self._libraries = libraries
        self._members = members

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        top = name.partition(".")[0]
        if top in self._libraries:
            return ModuleSpec(name, self, is_package=True)
        if top != "sglang" or f"{name}.".startswith(self._real):
            return None
        # A package keeps its folder, which may hold real modules. Most are not even unpacked.
        spec = PathFinder.find_spec(name, path) or ModuleSpec(name, self, is_package=True)
        spec.loader = self
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _InertModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(self._members.get(module.__name__, {}))


def import_only(
    real: Collection[str], libraries: Collection[str], members: Mapping[str, Mapping[str, object]]
) -> None:
    """Make `libraries` inert, and all of SGLang but `real`. `members` are put in inert modules."""
    sys.meta_path.insert(0, _Finder(real, libraries, members))
