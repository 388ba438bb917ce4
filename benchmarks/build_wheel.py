"""Time `backpatch build` on a local wheel beside `wheel unpack` plus `wheel pack`.

Usage: python benchmarks/build_wheel.py [RELEASE]
"""

from __future__ import annotations

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from backpatch._util import digests
from backpatch.releases.selection import select_releases
from backpatch.releases.stock_files import StockFiles
from backpatch.workspace import load_workspace

ROUNDS = 5


@dataclass(frozen=True)
class Cost:
    seconds: float
    mebibytes: float


def measure(*arguments: object) -> Cost:
    """Wall time and peak memory of `python -m ARGUMENTS`."""
    command = [sys.executable, "-m", *map(str, arguments)]
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Cost(time.perf_counter() - started, usage.ru_maxrss / 1024)


def unpack_and_pack(wheel: Path) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        unpack = measure("wheel", "unpack", wheel, "-d", folder)
        pack = measure("wheel", "pack", next(Path(folder).iterdir()), "-d", folder)
    return Cost(unpack.seconds + pack.seconds, max(unpack.mebibytes, pack.mebibytes))


def build(wheel: Path) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        cost = measure("backpatch", "build", wheel, "-o", folder)
        if not os.listdir(folder):
            sys.exit(f"{wheel.name} needs no patch, so there is nothing to time.")
    return cost


def copy_and_hash(wheel: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        shutil.copy(wheel, folder)
        digests.of_file(wheel)
        return time.perf_counter() - started


def main(name: str = "vllm==0.28.0") -> None:
    (release,) = select_releases(load_workspace(), [name])
    wheel = StockFiles().stock(release).path
    builds = [build(wheel) for _ in range(ROUNDS)]
    ours = Cost(statistics.median(c.seconds for c in builds), max(c.mebibytes for c in builds))
    floor = statistics.median(copy_and_hash(wheel) for _ in range(ROUNDS))
    theirs = unpack_and_pack(wheel)
    print(f"{wheel.name}, {wheel.stat().st_size / 1e6:.0f} MB")
    for label, cost in (("wheel unpack + pack", theirs), ("backpatch build", ours)):
        ratio = theirs.seconds / cost.seconds
        print(f"{label:22}{cost.seconds:7.2f} s {ratio:6.1f}x {cost.mebibytes:6.0f} MiB")
    print(f"{'copy + SHA-256 (floor)':22}{floor:7.2f} s {theirs.seconds / floor:6.1f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
