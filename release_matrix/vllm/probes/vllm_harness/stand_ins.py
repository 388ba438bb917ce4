"""Inert stand-ins for the modules that vLLM imports but a probe never uses.

The caller's list is closed. Any other module is imported as usual, so one that is missing from a
build is an ImportError and not a silent placeholder.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def _is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


class _PlaceholderType(type):
    def __getattr__(cls, name: str) -> type[Placeholder]:
        # Libraries look for private markers on classes; claiming them all would mislead.
        if name.startswith("_"):
            raise AttributeError(name)
        member = _placeholder(name, cls.__module__)
        setattr(cls, name, member)
        return member

    def __getitem__(cls, _parameters: object) -> _PlaceholderType:
        return cls

    def __iter__(cls) -> Iterator[Any]:
        return iter(())


class Placeholder(metaclass=_PlaceholderType):
    """Serves as a base class, an annotation, a constant or a decorator while a module loads."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        pass

    def __init_subclass__(cls, **kwargs: object) -> None:
        pass

    def __call__(self, *args: object, **kwargs: object) -> object:
        return args[0] if args and callable(args[0]) else self


def _placeholder(name: str, module: str) -> type[Placeholder]:
    return type(name, (Placeholder,), {"__module__": module})


class StandInModule(ModuleType):
    def __getattr__(self, name: str) -> type[Placeholder]:
        if _is_dunder(name):
            raise AttributeError(name)
        member = _placeholder(name, self.__name__)
        setattr(self, name, member)
        return member


class _StandInFinder(MetaPathFinder, Loader):
    def __init__(self, names: Iterable[str], members: Mapping[str, Mapping[str, object]]) -> None:
        self._prefixes = tuple(f"{name}." for name in names)
        self._members = members

    def covers(self, name: str) -> bool:
        return f"{name}.".startswith(self._prefixes)

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(fullname, self, is_package=True) if self.covers(fullname) else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return StandInModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(self._members.get(module.__name__, {}))


def stand_in(
    names: Iterable[str], members: Mapping[str, Mapping[str, object]] | None = None
) -> None:
    """Stand in for these modules and their submodules, whether or not they are installed.

    Every attribute is a `Placeholder`, except those given in `members` by module name, as in
    `{"transformers": {"__version__": "4.56.0"}}`.
    """
    finder = _StandInFinder(names, members or {})
    for name in [name for name in sys.modules if finder.covers(name)]:
        del sys.modules[name]
    sys.meta_path.insert(0, finder)


def hide(names: Iterable[str]) -> None:
    """Make optional modules look absent, so that what is installed cannot change a result."""
    modules: dict[str, Any] = sys.modules
    modules.update(dict.fromkeys(names))
