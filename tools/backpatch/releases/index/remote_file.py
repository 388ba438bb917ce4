"""A file on the index, read in ranges."""

from __future__ import annotations

import io
from typing import Any

from .connection import Connection, FetchError

_IDENTITY = {"Accept-Encoding": "identity"}


class RemoteFile(io.RawIOBase):
    """Each read is a request, so put a buffer around it."""

    def __init__(self, connection: Connection, url: str, size: int) -> None:
        self._connection, self._url, self._size = connection, url, size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max((0, self._position, self._size)[whence] + offset, 0)
        return self._position

    def readall(self) -> bytes:
        return self._next(self._size)

    def readinto(self, buffer: Any) -> int:
        data = self._next(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _next(self, count: int) -> bytes:
        start, end = self._position, min(self._position + count, self._size)
        if start >= end:
            return b""
        data = self._connection.retrying(lambda: self._range(start, end))
        self._position = end
        return data

    def _range(self, start: int, end: int) -> bytes:
        wanted = f"{start}-{end - 1}"
        with self._connection.open(self._url, {**_IDENTITY, "Range": f"bytes={wanted}"}) as reply:
            if reply.headers.get("Content-Range") != f"bytes {wanted}/{self._size}":
                raise FetchError(self._url, "it does not serve ranges of the locked file")
            data = b"".join(reply.iter_raw())
        if len(data) != end - start:
            raise FetchError(self._url, "a range of it is cut short", retryable=True)
        return data
