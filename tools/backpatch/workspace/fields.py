"""Typed reading of TOML tables that collects every problem instead of stopping at the first."""

from __future__ import annotations

import difflib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from packaging.specifiers import InvalidSpecifier
from packaging.version import InvalidVersion, Version

from .._util.text import read_text
from .._util.toml import tomllib
from ..errors import BackpatchError
from ..tree import is_inner_path
from .ranges import Range

T = TypeVar("T")
_KINDS = {
    str: "a string",
    int: "a whole number",
    list: "a list",
    dict: "a table",
    bool: "true or false",
}


class Table:
    """One table of a file. Each reader notes what is wrong and returns a harmless value."""

    def __init__(self, data: dict[str, Any], place: str, problems: list[str]) -> None:
        self._data = data
        self._place = place
        self._problems = problems
        self._asked: set[str] = set()

    @classmethod
    def load(
        cls, path: Path, newest_format: int, problems: list[str], text: str | None = None
    ) -> Table | None:
        """`text` stands in for what the file holds."""
        try:
            table = cls(
                tomllib.loads(read_text(path) if text is None else text), str(path), problems
            )
        except OSError as error:
            problems.append(f"{path}: cannot be read: {error.strerror}")
        except BackpatchError as error:
            problems.append(str(error))
        except tomllib.TOMLDecodeError as error:
            problems.append(f"{path}: is not valid TOML: {error}")
        else:
            number = table.number("format", required=True) or newest_format
            if number <= newest_format:
                return table
            table.problem(
                f"has format {number}, and this backpatch reads up to {newest_format}. "
                "Upgrade backpatch."
            )
        return None

    def problem(self, text: str) -> None:
        self._problems.append(f"{self._place}: {text}")

    def keys(self) -> list[str]:
        return list(self._data)

    def text(self, key: str, default: str = "", *, required: bool = False) -> str:
        value = self._get(key, str, required)
        if required and value == "":
            self.problem(f"'{key}' is empty")
        return default if value is None else value

    def number(self, key: str, *, required: bool = False) -> int | None:
        value = self._get(key, int, required)
        if value is not None and value < 1:
            self.problem(f"'{key}' must be 1 or more, not {value}")
        return value

    def flag(self, key: str) -> bool:
        return bool(self._get(key, bool, False))

    def texts(self, key: str, default: tuple[str, ...] = ()) -> tuple[str, ...]:
        values = self._get(key, list, False)
        if values is not None and not all(isinstance(value, str) for value in values):
            self.problem(f"'{key}' must be a list of strings")
            return default
        return default if values is None else tuple(values)

    def path(self, key: str, *, required: bool = False) -> str:
        value = self.text(key, required=required)
        if value and not is_inner_path(value):
            self.problem(f"'{key}' must be a relative path with '/' and no '..', not {value!r}")
            return ""
        return value.removesuffix("/")

    def version(self, key: str, *, required: bool = False) -> Version | None:
        value = self.text(key, required=required)
        try:
            return Version(value) if value else None
        except InvalidVersion:
            self.problem(f"'{key}' is not a version: {value!r}")
            return None

    def range(self, key: str, default: Range | None = None) -> Range:
        """One specifier or a list of them. It is required unless it has a default."""
        if isinstance(self._data.get(key), list):
            parts = self.texts(key)
        elif (part := self._get(key, str, default is None)) is not None:
            parts = (part,)
        else:
            return default or Range()
        try:
            return Range(parts)
        except InvalidSpecifier:
            self.problem(f'\'{key}\' must be like ">=1.2,<2" or "==1.2", not {self._data[key]!r}')
            return Range()

    @contextmanager
    def table(self, key: str) -> Iterator[Table | None]:
        data = self._get(key, dict, False)
        child = None if data is None else Table(data, f"{self._place}: {key}", self._problems)
        yield child
        if child:
            child.finish()

    def tables(self, key: str, named_by: str) -> Iterator[Table]:
        """Each `[[key]]`. Problems name it by its `named_by` value."""
        for number, data in enumerate(self._get(key, list, False) or (), 1):
            if not isinstance(data, dict):
                self.problem(f"'{key}' must hold tables, written [[{key}]]")
                return
            child = Table(
                data, f"{self._place}: {key} {data.get(named_by, number)}", self._problems
            )
            yield child
            child.finish()

    def finish(self) -> None:
        """Report the keys that no reader asked for."""
        for key in self._data:
            if key not in self._asked:
                close = difflib.get_close_matches(key, self._asked, 1)
                known = ", ".join(sorted(self._asked))
                hint = f"Did you mean '{close[0]}'?" if close else f"The keys here are: {known}."
                self.problem(f"unknown key '{key}'. {hint}")

    def _get(self, key: str, kind: type[T], required: bool) -> T | None:
        self._asked.add(key)
        value = self._data.get(key)
        if type(value) is kind:
            return value
        if value is not None:
            self.problem(f"'{key}' must be {_KINDS[kind]}, not {value!r:.60}")
        elif required:
            self.problem(f"'{key}' is missing")
        return None
