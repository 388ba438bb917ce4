"""Lines of bytes. Only a line feed ends one: form feeds and lone CRs are contents."""

from __future__ import annotations

import io

from ..errors import BackpatchError


def split_lines(data: bytes) -> list[bytes]:
    return io.BytesIO(data).readlines()


def with_lf(line: bytes) -> bytes:
    return line[:-2] + b"\n" if line.endswith(b"\r\n") else line


def shown(line: bytes) -> str:
    """A line as text that is safe to print."""
    text = with_lf(line).removesuffix(b"\n")[:200].decode("utf-8", "backslashreplace")
    return "".join(c if c.isprintable() or c == "\t" else ascii(c)[1:-1] for c in text)


class Cursor:
    """Reads a patch line by line, and knows where it is for error messages."""

    def __init__(self, data: bytes, name: str, lines_above: int, expanded: int) -> None:
        self.lines = split_lines(data)
        self.name = name
        self.lines_above = lines_above
        self.index = 0
        self.expanded = expanded  # bytes of binary data so far, in the whole patch
        self.from_git = data.startswith(b"diff --git ") or b"\ndiff --git " in data

    def peek(self, ahead: int = 0) -> bytes:
        """A coming line, or b"" past the end."""
        index = self.index + ahead
        return self.lines[index] if index < len(self.lines) else b""

    def take(self) -> bytes:
        line = self.peek()
        self.index += 1
        return line

    def where(self, index: int | None = None) -> str:
        index = min(self.index if index is None else index, len(self.lines) - 1)
        return f"{self.name}:{self.lines_above + index + 1}"

    def error(self, problem: str, index: int | None = None) -> BackpatchError:
        return BackpatchError(f"{self.where(index)}: {problem}")
