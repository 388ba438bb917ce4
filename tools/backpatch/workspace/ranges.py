"""Sets of releases, written as PEP 440 specifiers."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from ..distributions.naming import stock_version


@dataclass(frozen=True)
class Range:
    """The releases that match any of `parts`. With no part it is empty."""

    parts: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for part in self.parts:
            _parsed(part)

    def __contains__(self, version: Version) -> bool:
        return any(_holds(part, version) for part in self.parts)

    @property
    def is_open_ended(self) -> bool:
        return Version("9999!0") in self

    @cached_property
    def with_candidates(self) -> Range:
        """With 2.0rc1 in "<2", which PEP 440 puts neither there nor in ">=2"."""
        return Range(tuple(re.sub(r"<(?!=)([^,]+)", r"<=\1,!=\1", part) for part in self.parts))

    def __str__(self) -> str:
        return " or ".join(part or "any" for part in self.parts) or "none"

    def shared_with(self, other: Range, known: Iterable[Version] = ()) -> Version | None:
        """A version in both ranges, one of `known` if possible."""
        for version in (*known, *self._edges(), *other._edges(), Version("0")):
            if version in self and version in other:
                return version
        return None

    def _edges(self) -> Iterator[Version]:
        """Two ranges that meet do so at one of their bounds, or just above it."""
        for part in self.parts:
            for specifier in sorted(SpecifierSet(part), key=str):
                try:
                    bound = Version(specifier.version.removesuffix(".*"))
                except InvalidVersion:
                    continue
                yield bound
                yield Version(f"{bound.base_version}.0.0.1")


_parsed = cache(SpecifierSet)


@cache
def _holds(part: str, version: Version) -> bool:
    # As for pip, ==0.28.0 takes in 0.28.0+cu129, and ==0.28.0+cu129 is only that build.
    return _parsed(part).contains(stock_version(version), prereleases=True)


EVERY_RELEASE = Range(("",))
