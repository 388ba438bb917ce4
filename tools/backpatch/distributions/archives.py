"""Wheels and sdists as trees."""

from __future__ import annotations

import posixpath
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from packaging.version import Version

from ..errors import BackpatchError
from ..tree import CopyKind, File, MemoryTree, Tree, is_inner_path
from .filenames import parse_filename
from .metadata import identity

# The largest real ones expand to a few GiB, in tens of thousands of members.
MAX_MEMBERS = 500_000
MAX_WHEEL_BYTES = 32 << 30
MAX_BYTES_IN_MEMORY = 2 << 30  # one member of a wheel, or a whole sdist

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError)
_LIBRARY_DATA = re.compile(r"^[^/]+\.data/(purelib|platlib)/")


@contextmanager
def open_archive(path: Path) -> Iterator[tuple[Tree, CopyKind]]:
    if path.suffix == ".whl":
        with WheelTree(path) as wheel:
            yield wheel, CopyKind.WHEEL
    else:
        yield read_sdist(path), CopyKind.SDIST


class WheelTree:
    """A wheel's files, under the paths that they have once installed."""

    def __init__(self, path: Path, stream: IO[bytes] | None = None) -> None:
        """`stream` holds the wheel, if it is not on disk."""
        self.path = path
        try:
            self.zip = zipfile.ZipFile(stream or path)
        except _DAMAGE as error:
            raise _damaged(path, error) from None
        try:
            self.members = self._checked_members()
            self.dist_info = self._dist_info()
            _check_identity(path, self, f"{self.dist_info}/METADATA")
        except BackpatchError:
            self.zip.close()
            raise

    def __enter__(self) -> WheelTree:
        return self

    def __exit__(self, *error: object) -> None:
        self.zip.close()

    def read(self, path: str) -> File | None:
        member = self.members.get(path)
        if member is None:
            return None
        _check_size(self.path, 1, member.file_size, MAX_BYTES_IN_MEMORY)
        with self.open(member) as stream:
            return File(stream.read(), is_executable(member))

    def paths(self) -> Iterable[str]:
        return self.members.keys()

    @contextmanager
    def open(self, member: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
        try:
            with self.zip.open(member) as stream:
                yield stream
        except _DAMAGE as error:
            raise _damaged(self.path, error) from None

    def _checked_members(self) -> dict[str, zipfile.ZipInfo]:
        members, everything = {}, self.zip.infolist()
        size = sum(member.file_size for member in everything)
        _check_size(self.path, len(everything), size, MAX_WHEEL_BYTES)
        for member in everything:
            _check_name(self.path, member.filename)
            installed = _LIBRARY_DATA.sub("", member.filename)
            if member.header_offset < 0:
                raise _damaged(self.path, "bytes are missing from its middle")
            if member.flag_bits & 1:
                raise _damaged(self.path, f"{member.filename} is encrypted")
            if installed in members:
                raise _damaged(self.path, f"it holds {installed} twice")
            if not member.is_dir():
                members[installed] = member
        return members

    def _dist_info(self) -> str:
        found = [name for name in self.members if re.fullmatch(r"[^/]+\.dist-info/METADATA", name)]
        if len(found) != 1:
            raise _damaged(self.path, f"it has {len(found)} .dist-info/METADATA files, not one")
        return posixpath.dirname(found[0])


def read_sdist(path: Path) -> MemoryTree:
    """The sdist's files, without its top folder. A link reads as the file that it points to."""
    import gzip
    import tarfile

    files: dict[str, File] = {}
    links: dict[str, str] = {}
    total = 0
    try:
        for count, (name, size, load) in enumerate(_sdist_members(path), 1):
            total += size
            _check_size(path, count, total, MAX_BYTES_IN_MEMORY)
            name = name.removeprefix("./")
            _check_name(path, name)
            content = load()
            if isinstance(content, File):
                files[name] = content
            elif content is not None:
                links[name] = content
    except (*_DAMAGE, tarfile.TarError, gzip.BadGzipFile) as error:
        raise _damaged(path, error) from None
    tops = {name.partition("/")[0] for name in files}
    if len(tops) != 1 or tops & files.keys():
        raise _damaged(path, "an sdist holds one top folder and nothing beside it")
    top = f"{tops.pop()}/"
    _resolve_links(path, files, links, top)
    tree = MemoryTree({name.removeprefix(top): file for name, file in files.items()})
    _check_identity(path, tree, "PKG-INFO")
    return tree


def _sdist_members(path: Path) -> Iterator[tuple[str, int, Callable[[], File | str | None]]]:
    """Each member's name and size, and a way to get its file or its link's target."""
    import tarfile
    from functools import partial

    def from_zip(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> File | None:
        return None if member.is_dir() else File(archive.read(member), is_executable(member))

    def from_tar(archive: tarfile.TarFile, member: tarfile.TarInfo) -> File | str | None:
        if member.issym() or member.islnk():
            start = posixpath.dirname(member.name) if member.issym() else ""
            return posixpath.normpath(posixpath.join(start, member.linkname))
        if member.isdir():
            return None
        stream = archive.extractfile(member) if member.isfile() else None
        if stream is None:
            raise _damaged(path, f"{member.name} is a device or a pipe")
        return File(stream.read(), bool(member.mode & 0o100))

    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as zipped:
            for info in zipped.infolist():
                yield info.filename, info.file_size, partial(from_zip, zipped, info)
    else:
        with tarfile.open(path, "r:gz") as tar:
            for member in tar:
                if member.name != ".":
                    yield member.name, member.size, partial(from_tar, tar, member)


def _resolve_links(path: Path, files: dict[str, File], links: dict[str, str], top: str) -> None:
    total = sum(len(file.data) for file in files.values())
    for name, target in links.items():
        for _ in range(8):
            target = links.get(target, target)
        if not (name.startswith(top) and f"{target}/".startswith(top)):
            raise _damaged(path, f"the link {name} points outside it, to {target}")
        inside = [target] if target in files else [f for f in files if f.startswith(f"{target}/")]
        files.update({name + file[len(target) :]: files[file] for file in inside})
        total += sum(len(files[file].data) for file in inside)
        _check_size(path, len(files), total, MAX_BYTES_IN_MEMORY)


def unpack(tree: Tree, folder: Path, wanted: Callable[[str], bool] = lambda path: True) -> None:
    """Write `tree` into a new `folder`, as plain files only."""
    folder.mkdir(parents=True)
    for path in filter(wanted, tree.paths()):
        if file := tree.read(path):
            target = folder / path
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(file.data)
            target.chmod(0o755 if file.executable else 0o644)


def is_executable(member: zipfile.ZipInfo) -> bool:
    return bool(member.external_attr >> 16 & 0o100)


def _check_name(path: Path, name: str) -> None:
    if not is_inner_path(name):
        raise _damaged(path, f"its member {name!r} would land outside the folder it unpacks to")


def _check_identity(path: Path, tree: Tree, metadata: str) -> None:
    """Which fixes a file needs is read from its name, and a name is easily changed."""
    file = tree.read(metadata)
    if file is None:  # an archive of a git tag has none
        return
    (name, stated), (named, version) = identity(file.data), parse_filename(path.name)
    # A name may add a local label, which is how people mark a build of their own.
    if name != named or stated not in (version, Version(version.public)):
        raise BackpatchError(
            f"{path} is misnamed: its {posixpath.basename(metadata)} has {stated or 'no version'} "
            f"of {name or 'no project'}. Give it back its published name."
        )


def _check_size(path: Path, members: int, size: int, limit: int) -> None:
    if members > MAX_MEMBERS or size > limit:
        raise BackpatchError(
            f"{path} expands past the limit of {limit >> 30} GiB or {MAX_MEMBERS:,} files."
        )


def _damaged(path: Path, reason: object) -> BackpatchError:
    return BackpatchError(
        f"{path} is not a sound wheel or sdist: {reason}. Download or build it again."
    )
