"""Serves the import paths of release 0.1.0, as `old_paths` lists them. The engine uses none."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import wraps
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from .old_paths import ARGUMENTS, MEMBERS, MODULES, NAMES, TAKE_OLD_ARGUMENTS

_PREFIX = "backpatch."
_WITH_OLD_NAMES = {
    *(path.rpartition(".")[0] for path in NAMES),
    *(path.rsplit(".", 2)[0] for path in MEMBERS),
    *TAKE_OLD_ARGUMENTS,
}


def serve_old_paths() -> None:
    sys.meta_path.insert(0, _Finder())


class _OldModule(ModuleType):
    """A module that looks up the names that it no longer defines."""

    def __getattr__(self, name: str) -> object:
        if found := self._current_place(name):
            return getattr(*found)
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")

    def __setattr__(self, name: str, value: object) -> None:
        if not isinstance(value, ModuleType) and (found := self._current_place(name)):
            setattr(*found, value)
        super().__setattr__(name, value)

    def _current_place(self, name: str) -> tuple[ModuleType, str] | None:
        old = self.__name__.removeprefix(_PREFIX)
        if path := NAMES.get(f"{old}.{name}"):
            module, _, current = path.rpartition(".")
            return import_module(_PREFIX + module), current
        if old not in MODULES or name.startswith("__") or f"{old}.{name}" in MODULES:
            return None
        moved = import_module(_PREFIX + MODULES[old])
        return (moved, name) if hasattr(moved, name) else None


class _Loader(SourceFileLoader):
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _OldModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        if self.path:
            super().exec_module(module)
        elif not hasattr(module, "__path__"):
            moved = import_module(_PREFIX + MODULES[self.name.removeprefix(_PREFIX)])
            vars(module).update(item for item in vars(moved).items() if item[0][:2] != "__")
        for path, current in MEMBERS.items():
            owner, class_name, old = path.rsplit(".", 2)
            if _PREFIX + owner == self.name:
                cls = getattr(module, class_name)
                setattr(cls, old, vars(cls).get(current) or _attribute_alias(current))
        for name in TAKE_OLD_ARGUMENTS.get(self.name.removeprefix(_PREFIX), ()):
            value = getattr(module, name)
            holder, function = (value, "__init__") if isinstance(value, type) else (module, name)
            setattr(holder, function, _with_old_arguments(getattr(holder, function)))


def _attribute_alias(name: str) -> property:
    return property(lambda self: getattr(self, name), lambda self, new: setattr(self, name, new))


def _with_old_arguments(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def call(*values: Any, **named: Any) -> Any:
        return function(*values, **{ARGUMENTS.get(name, name): named[name] for name in named})

    vars(call)["renamed_arguments"] = ARGUMENTS
    return call


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        old = name.removeprefix(_PREFIX)
        if old == name or not (old in MODULES or old in _WITH_OLD_NAMES):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin)
            return spec
        is_package = any(other.startswith(f"{old}.") for other in MODULES)
        return ModuleSpec(name, _Loader(name, ""), is_package=is_package)
