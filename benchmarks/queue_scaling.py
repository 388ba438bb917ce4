"""CPU time of `add` and `apply --patch` for 20 and 200 patches to adjacent lines of one file."""

from __future__ import annotations

import sys
import tempfile
import zipfile
from pathlib import Path

from port_scaling import FIX_COUNTS, cpu_seconds

from backpatch.diff import Message, format_patch
from backpatch.tree import File, MemoryTree

PATH = "toy/limits.py"
SHAPES = ("each on the one before", "each on stock")


def module(fixed: range) -> bytes:
    """A fix changes one line, and every other fix adds one too."""
    lines = []
    for number in range(1000):
        lines.append(f"LIMIT_{number} = {'-' if number in fixed else ''}{number + 1}\n")
        if number in fixed and number % 2:
            lines.append(f"OLD_LIMIT_{number} = {number + 1}\n")
    return "".join(lines).encode()


def prepare(root: Path, count: int, shape: str) -> None:
    for folder in ("index", "incoming", "site/toy"):
        (root / folder).mkdir(parents=True)
    (root / "site" / PATH).write_bytes(module(range(0)))
    with zipfile.ZipFile(root / "index/toy-1.0-py3-none-any.whl", "w") as wheel:
        metadata = "Metadata-Version: 2.1\nName: toy\nVersion: 1.0\n"
        wheel.writestr("toy-1.0.dist-info/METADATA", metadata)
        wheel.writestr(PATH, module(range(0)))
    for number in range(count):
        first = number if shape == "each on stock" else 0
        before, after = (File(module(range(first, end))) for end in (number, number + 1))
        patch = format_patch(Message(f"Fix {number}"), MemoryTree({PATH: before}), {PATH: after})
        (root / f"incoming/fix-{number:03}.patch").write_bytes(patch)


def seconds(count: int, shape: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        prepare(root, count, shape)
        cpu_seconds(root, "init", "toy==1.0")
        times = {
            "add": cpu_seconds(root, "add", "incoming"),
            "apply": cpu_seconds(root, "apply", "site", "--patch", "incoming"),
            "apply --sync": cpu_seconds(root, "apply", "site", "--patch", "incoming", "--sync"),
        }
        cpu_seconds(root, "build", "toy==1.0")
        with zipfile.ZipFile(next(root.glob("dist/*.whl"))) as wheel:
            if {wheel.read(PATH), (root / "site" / PATH).read_bytes()} != {module(range(count))}:
                sys.exit(f"{shape}: wrong result")
    return times


def main() -> None:
    few, many = FIX_COUNTS
    print(f"{'':36} {few:3} patches {many:3} patches  ratio")
    for shape in SHAPES:
        small, large = seconds(few, shape), seconds(many, shape)
        for command in small:
            times = f"{small[command]:9.1f} s {large[command]:9.1f} s"
            print(f"{f'{command}, {shape}':36} {times} {large[command] / small[command]:6.1f}")


if __name__ == "__main__":
    main()
