"""CPU time of `backpatch port` for 20 and for 200 fixes, over 20 releases of a made-up project."""

from __future__ import annotations

import os
import resource
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from backpatch.diff import Message, format_patch
from backpatch.tree import File, MemoryTree

FIX_COUNTS = (20, 200)
RELEASES = 20
# Functions in each module, and whether the last half of the releases reword every function.
SHAPES = {
    "a module for each fix": (1, False),
    "50 fixes in each module": (50, False),
    "a merge for each fix": (1, True),
}


def function(number: int, *, fixed: bool = False, reworded: bool = False) -> str:
    return (
        f"def scale_{number}(values):\n"
        f'    """{"Multiply" if reworded else "Scale"} the values."""\n'
        "    total = sum(values)\n"
        f"    factor = {number} {'*' if fixed else '+'} len(values)\n"
        "    return total * factor\n\n\n"
    )


def module(first: int, size: int, *, fixed: range = range(0), reworded: bool = False) -> bytes:
    numbers = range(first, first + size)
    return "".join(function(n, fixed=n in fixed, reworded=reworded) for n in numbers).encode()


def publish(index: Path, size: int, drifts: bool) -> None:
    for minor in range(RELEASES):
        with zipfile.ZipFile(index / f"toy-1.{minor}-py3-none-any.whl", "w") as wheel:
            metadata = f"Metadata-Version: 2.1\nName: toy\nVersion: 1.{minor}\n"
            wheel.writestr(f"toy-1.{minor}.dist-info/METADATA", metadata)
            for first in range(0, max(FIX_COUNTS), size):
                code = module(first, size, reworded=drifts and minor >= RELEASES // 2)
                wheel.writestr(f"toy/part_{first}.py", b"# A new line.\n" * minor + code)


def write_patches(folder: Path, count: int, size: int) -> None:
    for number in range(count):
        first = number - number % size
        path = f"toy/part_{first}.py"
        before, after = (File(module(first, size, fixed=range(n))) for n in (number, number + 1))
        patch = format_patch(Message(f"Fix {number}"), MemoryTree({path: before}), {path: after})
        (folder / f"fix-{number:03}.patch").write_bytes(patch)


def cpu_seconds(root: Path, *arguments: str) -> float:
    """Of one command, run in `root` with the releases in its index/."""
    settings = {
        "BACKPATCH_CACHE": str(root / "cache"),
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(root / "index"),
    }
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "backpatch", *arguments]
    subprocess.run(
        command, cwd=root, env={**os.environ, **settings}, check=True, capture_output=True
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def port_seconds(count: int, size: int, drifts: bool) -> float:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        for folder in ("index", "incoming"):
            (root / folder).mkdir()
        publish(root / "index", size, drifts)
        write_patches(root / "incoming", count, size)
        cpu_seconds(root, "init", "toy>=1")
        cpu_seconds(root, "add", "incoming", "--release", "1.0")
        return cpu_seconds(root, "port", "--no-probes")


def main() -> None:
    few, many = FIX_COUNTS
    print(f"{'':24} {few:4} fixes {many:4} fixes  ratio")
    for shape, (size, drifts) in SHAPES.items():
        small, large = (port_seconds(count, size, drifts) for count in FIX_COUNTS)
        print(f"{shape:24} {small:8.1f} s {large:8.1f} s {large / small:6.1f}", flush=True)


if __name__ == "__main__":
    main()
