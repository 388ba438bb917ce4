"""A tiny project with one bug, its releases, and a workspace that fixes it."""

import io
import tarfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from backpatch._util import digests
from backpatch.diff import Message, format_patch
from backpatch.distributions.naming import parse_filename
from backpatch.distributions.record import format_record, record_entry
from backpatch.tree import File, MemoryTree
from backpatch.workspace import LockedFile
from backpatch.workspace.lock import format_lock

BUGGY = '''"""Arithmetic."""


def double(x):
    return x + 2


def half(x):
    return x / 2
'''
FIXED = BUGGY.replace("x + 2", "x * 2")
CALC = {"1.0": BUGGY, "1.1": "# Moved down a line.\n" + BUGGY, "2.0": FIXED}

SERIES = """\
format = 1
project = "toy"
revision = 3

[bundle.helpers]
folder = "helpers"
into = "toy/_backpatch"
manifest = "applied.json"

[[fix]]
id = "double"
title = "Multiply in double"
symptom = "double(5) is 7"
links = ["https://example.org/toy/pull/1"]
affects = "<2"
upstream = ">=2"
bundles = ["helpers"]

[fix.probe]
file = "probes/test_double.py"

[[fix.patch]]
file = "double/1.0.patch"
releases = ">=1.0,<=1.1"
base = "1.0"
"""
PROBE = """\
from toy.calc import double


def test_double():
    assert double(5) == 10
"""
# A build back end with no requirements, so that building needs no index.
BACKEND = """\
import os, pathlib, zipfile


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    metadata = pathlib.Path("PKG-INFO").read_text()
    stem = "toy-" + metadata.split()[-1]
    with zipfile.ZipFile(os.path.join(wheel_directory, stem + "-py3-none-any.whl"), "w") as wheel:
        for path in pathlib.Path("toy").rglob("*.*"):
            wheel.write(path)
        wheel.writestr(stem + ".dist-info/METADATA", metadata)
        wheel.writestr(
            stem + ".dist-info/WHEEL",
            "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
        )
    return stem + "-py3-none-any.whl"
"""
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


def as_file(content):
    if content is None or isinstance(content, File):
        return content
    return File(content.encode() if isinstance(content, str) else content)


def package_files(version):
    return {"toy/__init__.py": "", "toy/calc.py": CALC.get(version, BUGGY)}


def metadata(version, requires=()):
    lines = "".join(f"Requires-Dist: {each}\n" for each in requires)
    return f"Metadata-Version: 2.1\nName: toy\nVersion: {version}\n{lines}"


def patch_text(before, after, subject="Fix it"):
    """A stored patch from `before` to `after`, both {path: text}. None deletes a file."""
    tree = MemoryTree({path: as_file(content) for path, content in before.items()})
    changes = {path: as_file(content) for path, content in after.items()}
    return format_patch(Message(subject, "Why.", "A <a@example.org>"), tree, changes)


def write_wheel(folder, version, files=None, tag="py3-none-any", requires=()):
    info = f"toy-{version}.dist-info"
    contents = {
        **(package_files(version) if files is None else files),
        f"{info}/METADATA": metadata(version, requires),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    members = {path: as_file(content) for path, content in contents.items()}
    record = {path: record_entry(file.data) for path, file in members.items()}
    members[f"{info}/RECORD"] = File(format_record({**record, f"{info}/RECORD": ("", "")}))
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"toy-{version}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, file in members.items():
            member = zipfile.ZipInfo(name, (2024, 5, 6, 7, 8, 10))
            member.external_attr = (0o100775 if file.executable else 0o100664) << 16
            wheel.writestr(member, file.data, zipfile.ZIP_DEFLATED)
    return path


def write_sdist(folder, version, files=None):
    contents = {
        "PKG-INFO": metadata(version),
        "pyproject.toml": PYPROJECT,
        "backend.py": BACKEND,
        **(package_files(version) if files is None else files),
    }
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"toy-{version}.tar.gz"
    with tarfile.open(path, "w:gz") as sdist:
        for name, content in contents.items():
            file, member = as_file(content), tarfile.TarInfo(f"toy-{version}/{name}")
            member.size, member.mode = len(file.data), 0o755 if file.executable else 0o644
            sdist.addfile(member, io.BytesIO(file.data))
    return path


@dataclass(frozen=True)
class Toy:
    """`root` is the workspace. `index` is the folder of releases that pip's settings point to."""

    root: Path
    index: Path

    @classmethod
    def create(cls, root, index):
        toy = cls(root, index)
        for version in CALC:
            write_wheel(index, version)
            write_sdist(index, version)
        toy.write("patches/toy/series.toml", SERIES)
        toy.write("patches/toy/helpers/__init__.py", "HELPS = True\n")
        toy.write_patch("double/1.0.patch", {"toy/calc.py": BUGGY}, {"toy/calc.py": FIXED})
        toy.write_probe(PROBE)
        toy.relock()
        return toy

    @property
    def series_file(self):
        return self.root / "patches/toy/series.toml"

    def write(self, path, content):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(as_file(content).data)

    def write_patch(self, name, before, after):
        self.write(f"patches/toy/{name}", patch_text(before, after))

    def write_probe(self, text):
        self.write("release_matrix/toy/probes/test_double.py", text)

    def edit_series(self, old, new):
        text = self.series_file.read_text()
        assert old in text
        self.series_file.write_text(text.replace(old, new))

    def add_fix(self, fix_id, before, after, keys=""):
        """Append a fix for 1.0 and 1.1. `keys` are more lines of its table."""
        self.write_patch(f"{fix_id}/1.0.patch", before, after)
        with self.series_file.open("a") as series:
            series.write(f'\n[[fix]]\nid = "{fix_id}"\naffects = "<2"\n{keys}\n')
            series.write(f'[[fix.patch]]\nfile = "{fix_id}/1.0.patch"\nreleases = "<2"\n')

    def relock(self):
        """Lock whatever the index holds now."""
        lock: dict[Version, tuple] = {}
        for path in sorted(self.index.iterdir()):
            version = parse_filename(path.name)[1]
            file = LockedFile(path.name, digests.of_file(path), path.stat().st_size)
            lock[version] = (*lock.get(version, ()), file)
        self.write("release_matrix/toy/lock.toml", format_lock("toy", lock))
