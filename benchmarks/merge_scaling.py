"""Time to merge into a 5,000-line file, and into one ten times as long with ten times the hunks.

Run `python benchmarks/merge_scaling.py`. It exits 1 if any time grows far faster than the input.
"""

from __future__ import annotations

import random
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

from backpatch.merge import merge
from backpatch.tree import File, MemoryTree

SMALL, LARGE = 5_000, 50_000
WORST_RATIO = 20  # linear is 10, quadratic 100
LINES_PER_HUNK = 100


@dataclass(frozen=True)
class Shape:
    """A file made of one block over and over. The patch and the release each edit some blocks.

    In a block, `{n}` is its number and `{digit}` is random. The patch changes `{ours}` from 1 to
    77, and the release changes `{theirs}` from 2 to 99.
    """

    name: str
    path: str  # a file for each hunk, if it has `{n}`
    block: str
    head: str = ""
    tail: str = ""
    drift: Callable[[str], str] = str  # what else the release did to each block
    backwards: bool = False  # the release has the blocks in the opposite order
    release_path: str = ""
    clean: bool = True
    cautious: bool = True  # off where every hunk needs a guess, so that each is made and checked


def requoted(block: str) -> str:
    return block.replace("'", '"')


def renamed(block: str) -> str:
    return block.replace("def f", "def h")


ROWS = "    {digit},\n    {ours},\n    {digit},\n    {theirs},\n    {digit},\n"
WIDE_ROW = "({ours}, {digit}, 0, {theirs}),\n"
FUNCTION = "def f{n}(x):\n    x += {ours}\n    x = g(x, {n})\n    return x * {theirs}\n\n"
C_FUNCTION = "int f{n}(int x) {{\n  x += {ours};\n  x = g{n}(x);\n  return x * {theirs};\n}}\n\n"
HELPER = "from helpers import g\n"

SHAPES = (
    Shape("a Python table of few values", "m.py", ROWS, "T = [\n", "]\n"),
    Shape("a C table of few values", "m.c", ROWS, "int t[] = {\n", "};\n"),
    Shape("a JSON table of few values", "m.json", ROWS, "[\n", "0]\n"),
    Shape("a table with edits on one line", "m.py", WIDE_ROW, "[", "]", cautious=False),
    Shape("adjacent statements", "m.py", "a{n} = {ours}\nb{n} = {theirs}\n", cautious=False),
    Shape("statements, requoted", "m.py", "a{n} = 'a', {ours}\n", drift=requoted),
    Shape("imports", "m.py", "from m{n} import a{n}_{ours}, b{n}_{theirs}\n", cautious=False),
    Shape("functions", "m.py", FUNCTION, HELPER),
    Shape("functions, reordered", "m.py", FUNCTION, HELPER, backwards=True),
    Shape("C functions", "m.c", C_FUNCTION),
    Shape("a file for each hunk", "p/m{n}.py", FUNCTION, HELPER),
    Shape("files in a renamed folder", "p/m{n}.py", FUNCTION, HELPER, release_path="q/m{n}.py"),
    Shape("every hunk conflicts", "m.py", "a{n} = {ours}{theirs}\n", clean=False),
    Shape("only look-alikes are left", "m.py", FUNCTION, HELPER, drift=renamed, clean=False),
    Shape("the release lacks it all", "m.py", FUNCTION, HELPER, drift=lambda s: "", clean=False),
)


def make(shape: Shape, lines: int, *, patched: bool, released: bool) -> MemoryTree:
    generator, size = random.Random(0), shape.block.count("\n")
    blocks_per_hunk = LINES_PER_HUNK // size
    files: dict[str, list[str]] = {}
    for number in range(lines // size):
        hunk, place = divmod(number, blocks_per_hunk)
        edited = place == blocks_per_hunk // 2
        block = shape.block.format(
            n=number,
            digit=generator.randrange(4),
            ours=77 if edited and patched else 1,
            theirs=99 if edited and released else 2,
        )
        path = shape.release_path if released and shape.release_path else shape.path
        files.setdefault(path.format(n=hunk), []).append(shape.drift(block) if released else block)
    order = -1 if released and shape.backwards else 1
    return MemoryTree(
        {
            path: File("".join([shape.head, *blocks[::order], shape.tail]).encode())
            for path, blocks in files.items()
        }
    )


def seconds(shape: Shape, lines: int, repeats: int) -> float:
    base, patched, release, wanted = (
        make(shape, lines, patched=patched, released=released)
        for released in (False, True)
        for patched in (False, True)
    )
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = merge(base, patched.files, release, cautious=shape.cautious)
        times.append(time.process_time() - start)
        if result.clean != shape.clean or (result.clean and result.changes != wanted.files):
            sys.exit(f"{shape.name}: wrong result")
    return min(times)


def main() -> int:
    print(f"{'CPU time':34}{SMALL:>8,} lines{LARGE:>8,} lines   ratio")
    ratios = []
    for shape in SHAPES:
        small, large = seconds(shape, SMALL, repeats=3), seconds(shape, LARGE, repeats=1)
        ratios.append(large / small)
        print(f"{shape.name:34}{small * 1000:11.0f} ms{large * 1000:11.0f} ms{ratios[-1]:8.1f}")
    return int(max(ratios) > WORST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
