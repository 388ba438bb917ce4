"""The base of enums whose members are words for people to read."""

from enum import Enum


class Word(str, Enum):
    """Prints as its value, as ``enum.StrEnum`` does from Python 3.11."""

    def __str__(self) -> str:
        return str(self.value)
