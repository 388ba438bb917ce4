"""Time the matrix and `status`, each from scratch and then again with nothing changed.

Usage: python benchmarks/repeat_runs.py [RELEASE...]
"""

from __future__ import annotations

import subprocess
import sys
import time

from backpatch.matrix.targets import make_target
from backpatch.releases.selection import select_releases
from backpatch.releases.stock_files import StockFiles
from backpatch.workspace import load_workspace


def seconds(*arguments: str) -> float:
    started = time.perf_counter()
    command = [sys.executable, "-m", "backpatch", *arguments]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started


def main(*names: str) -> None:
    supply, cells = StockFiles(), 0
    for release in select_releases(load_workspace(), names):
        # Downloads are not part of the figure.
        supply.fetch_partial(release, supply.choose(release), release.project.series.probe_omit)
        cells += len(make_target(release, supply).fixes)
    first = seconds("test", "--strict", "--no-cache", *names)
    second = seconds("test", "--strict", *names)
    seconds("status", *names)
    print(
        f"test, every probe run   {first:7.1f} s   {first / cells:.1f} s for each of {cells} cells"
    )
    print(f"test, nothing changed   {second:7.1f} s   {second / first:.2%} of the first")
    print(f"status, asked again     {seconds('status', *names):7.1f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
