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
from .naming import identity, parse_filename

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
            installed = _LIBRARY_DATA.sub("", _checked_name(self.path, member.filename))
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

    try:
        files, links = (_read_zip(path), {}) if path.suffix == ".zip" else _read_tar(path)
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


def _read_zip(path: Path) -> dict[str, File]:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        _check_size(path, len(members), sum(m.file_size for m in members), MAX_BYTES_IN_MEMORY)
        named = ((_checked_name(path, m.filename.removeprefix("./")), m) for m in members)
        return {n: File(archive.read(m), is_executable(m)) for n, m in named if not m.is_dir()}


def _read_tar(path: Path) -> tuple[dict[str, File], dict[str, str]]:
    """The files, and each link's target."""
    import tarfile

    files, links, total = {}, {}, 0
    with tarfile.open(path, "r:gz") as archive:
        for count, member in enumerate((each for each in archive if each.name != "."), 1):
            total += member.size
            _check_size(path, count, total, MAX_BYTES_IN_MEMORY)
            name = _checked_name(path, member.name.removeprefix("./"))
            if member.issym() or member.islnk():
                start = posixpath.dirname(member.name) if member.issym() else ""
                links[name] = posixpath.normpath(posixpath.join(start, member.linkname))
            elif member.isfile() and (stream := archive.extractfile(member)):
                files[name] = File(stream.read(), bool(member.mode & 0o100))
            elif not member.isdir():
                raise _damaged(path, f"{member.name} is a device or a pipe")
    return files, links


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


def _checked_name(path: Path, name: str) -> str:
    if not is_inner_path(name):
        raise _damaged(path, f"its member {name!r} would land outside the folder it unpacks to")
    return name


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
