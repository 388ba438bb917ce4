"""A zip writer that can copy another archive's members without recompressing them."""

from __future__ import annotations

import stat
import struct
import zlib
from dataclasses import dataclass
from typing import BinaryIO
from zipfile import ZIP_STORED, BadZipFile, ZipInfo

_LOCAL = struct.Struct("<4s5H3L2H")
_CENTRAL = struct.Struct("<4s6H3L5H2L")
_END = struct.Struct("<4s4H2LH")
_END64 = struct.Struct("<4sQ2H2L4Q")
_LOCATOR64 = struct.Struct("<4sLQL")
_UTF8_NAME = 0x800
_COMPRESSION_OPTIONS = 0x6
_UNIX = 3
_FULL32, _FULL16 = 0xFFFFFFFF, 0xFFFF

# Sizes and offsets from here on go into ZIP64 fields.
ZIP64_FROM = _FULL32
EPOCH = (1980, 1, 1, 0, 0, 0)


@dataclass(frozen=True)
class Stamp:
    """What a zip keeps of a member beside its name and bytes."""

    attributes: int
    system: int = _UNIX
    time: tuple[int, int, int, int, int, int] = EPOCH

    @classmethod
    def of(cls, member: ZipInfo) -> Stamp:
        return cls(member.external_attr, member.create_system, member.date_time)

    @classmethod
    def plain(cls, executable: bool = False) -> Stamp:
        return cls((stat.S_IFREG | (0o755 if executable else 0o644)) << 16)


class ZipWriter:
    def __init__(self, out: BinaryIO) -> None:
        self._out = out
        self._directory: list[bytes] = []

    def add(self, name: str, data: bytes, stamp: Stamp) -> None:
        """Store `data` uncompressed: deflate's output differs between builds of zlib."""
        self._start(name, stamp, ZIP_STORED, 0, zlib.crc32(data), len(data), len(data))
        self._out.write(data)

    def copy(self, name: str, member: ZipInfo, source: BinaryIO, stamp: Stamp) -> None:
        """Take the compressed bytes of `member` from its archive, `source`."""
        source.seek(member.header_offset)
        header = source.read(_LOCAL.size)
        if len(header) < _LOCAL.size or not header.startswith(b"PK\x03\x04"):
            raise BadZipFile(f"{member.filename} is not where the archive's directory says")
        name_size, extra_size = _LOCAL.unpack(header)[-2:]
        encoding = "utf-8" if member.flag_bits & _UTF8_NAME else "cp437"
        if source.read(name_size) != member.orig_filename.encode(encoding):
            raise BadZipFile(f"{member.filename} has another name in the archive's directory")
        source.seek(extra_size, 1)
        options = member.flag_bits & _COMPRESSION_OPTIONS
        left = member.compress_size
        self._start(name, stamp, member.compress_type, options, member.CRC, left, member.file_size)
        while left:
            block = source.read(min(left, 1 << 20))
            if not block:
                raise BadZipFile(f"{member.filename} is cut short")
            left -= self._out.write(block)

    def finish(self) -> None:
        start, count = self._out.tell(), len(self._directory)
        size = self._out.write(b"".join(self._directory))
        if count >= _FULL16 or start + size >= ZIP64_FROM:
            self._out.write(
                _END64.pack(
                    b"PK\x06\x06", _END64.size - 12, 45, 45, 0, 0, count, count, size, start
                )
            )
            self._out.write(_LOCATOR64.pack(b"PK\x06\x07", 0, start + size, 1))
            count, size, start = _FULL16, _FULL32, _FULL32
        self._out.write(_END.pack(b"PK\x05\x06", 0, 0, count, count, size, start, 0))

    def _start(
        self, name: str, stamp: Stamp, method: int, options: int, crc: int, packed: int, size: int
    ) -> None:
        offset, encoded = self._out.tell(), name.encode()
        wide_sizes = [size, packed] if max(size, packed) >= ZIP64_FROM else []
        wide_offset = [offset] if offset >= ZIP64_FROM else []
        version = 45 if wide_sizes or wide_offset else 20
        year, month, day, hour, minute, second = stamp.time
        shared = (
            version,
            options | (0 if name.isascii() else _UTF8_NAME),
            method,
            hour << 11 | minute << 5 | second // 2,
            (year - 1980) << 9 | month << 5 | day,
            crc,
            *((_FULL32, _FULL32) if wide_sizes else (packed, size)),
            len(encoded),
        )
        extra = _zip64_field(wide_sizes)
        self._out.write(_LOCAL.pack(b"PK\x03\x04", *shared, len(extra)) + encoded + extra)
        extra = _zip64_field(wide_sizes + wide_offset)
        place = (0, 0, 0, stamp.attributes, _FULL32 if wide_offset else offset)
        made_by = stamp.system << 8 | version
        self._directory.append(
            _CENTRAL.pack(b"PK\x01\x02", made_by, *shared, len(extra), *place) + encoded + extra
        )


def _zip64_field(values: list[int]) -> bytes:
    return struct.pack(f"<2H{len(values)}Q", 1, 8 * len(values), *values) if values else b""
