"""Words for people to read."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum

# Where progress and warnings go.
Note = Callable[[str], None]


class Word(str, Enum):
    """Prints as its value, as ``enum.StrEnum`` does from Python 3.11."""

    def __str__(self) -> str:
        return str(self.value)


def silent(text: str) -> None:
    """The Note for callers that want none."""


def listed(names: Sequence[str], most: int) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
