"""The RECORD files of a folder's distributions, by which installers know what to uninstall."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..._util.bytecode import source_of
from ...distributions.record import format_record, parse_record, record_entry
from ...errors import BackpatchError
from ...tree import Changes, File, Tree


class Records:
    def __init__(self, root: Path, tree: Tree) -> None:
        self._root, self._tree = root, tree

    @cached_property
    def _texts(self) -> dict[str, bytes]:
        texts = {}
        for folder in sorted(self._root.glob("*.dist-info")):
            path = f"{folder.name}/RECORD"
            try:
                file = self._tree.read(path)
            except BackpatchError:
                continue  # another distribution's links or permissions are not our concern
            if file:
                texts[path] = b"\n" + file.data
        return texts

    def __contains__(self, record: str) -> bool:
        return record in self._texts

    def listing(self, start: str) -> list[str]:
        """The RECORDs with a row that starts so. A search is far quicker than parsing them all."""
        raw = start.encode(errors="surrogateescape")
        plain, quoted = b"\n" + raw, b'\n"' + raw.replace(b'"', b'""').removesuffix(b",")
        return [path for path, text in self._texts.items() if plain in text or quoted in text]

    def owner(self, path: str, exists: bool) -> str:
        """The RECORD that lists a file or, for a new one, the nearest folder above it."""
        if listed := self.listing(f"{path},"):
            return listed[0]
        while not exists and (path := path.rpartition("/")[0]):
            if listed := self.listing(f"{path}/"):
                return listed[0]
        return ""

    def vouches_for(self, path: str, file: File) -> bool:
        """Whether an installer wrote `file` as it is."""
        row = b"\n" + _format_row(path, file)
        return any(row in text for text in self._texts.values())


@dataclass(frozen=True)
class _Share:
    base: Tree
    tops: frozenset[str]

    def read(self, path: str) -> File | None:
        return self.base.read(path) if self._holds(path) else None

    def paths(self) -> Iterator[str]:
        return filter(self._holds, self.base.paths())

    def _holds(self, path: str) -> bool:
        return path.partition("/")[0] in self.tops


def distribution_files(
    site: Tree, dist_info: str | None, package: str, patched: Iterable[str] = ()
) -> Tree:
    """`site` without other distributions' files, whose tests/ or scripts/ a patch may name."""
    record = site.read(f"{dist_info}/RECORD") if dist_info else None
    if record is None:
        return site
    paths = (package, f"{package}.py", f"{dist_info}", *parse_record(record.data), *patched)
    return _Share(site, frozenset(path.partition("/")[0] for path in paths))


def updated_record(record: File, changes: Changes) -> File:
    """`record` after `changes`, without their bytecode. Other rows keep their bytes."""
    ending = b"\r\n" if b"\r\n" in record.data else b"\n"
    rows, unlisted = [], dict(changes)
    for row in record.data.splitlines(keepends=True):
        path = next(iter(parse_record(row)), "")
        if path in changes:
            file = unlisted.pop(path, None)
            rows.append(_format_row(path, file) + ending if file else b"")
        elif source_of(path) not in changes:
            rows.append(row if row.endswith(b"\n") else row + ending)
    rows += [_format_row(path, file) + ending for path, file in unlisted.items() if file]
    return File(b"".join(rows), record.executable)


def _format_row(path: str, file: File) -> bytes:
    return format_record({path: record_entry(file.data)}).removesuffix(b"\n")
