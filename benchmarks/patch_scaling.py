"""Time to parse and apply a 5,000-line patch, and one ten times as long.

Run `python benchmarks/patch_scaling.py`. It exits 1 if any time grows far faster than the patch.
"""

from __future__ import annotations

import random
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

from backpatch.diff import Conflict, apply_patch, is_applied, locate, parse_patch
from backpatch.tree import File, MemoryTree

SMALL, LARGE = 5_000, 50_000
WORST_RATIO = 25  # linear is 10, quadratic 100
REPEATS = 5


@dataclass(frozen=True)
class Shape:
    name: str
    line: Callable[[random.Random], bytes]
    context: int = 3
    drift: bool = False  # a line was added above every hunk, so each must be searched for
    file_each: bool = False
    conflict: bool = False


def distinct(rng: random.Random) -> bytes:
    return b"value = %d\n" % rng.getrandbits(60)


def two_kinds(rng: random.Random) -> bytes:
    return rng.choice((b"yes\n", b"no\n"))


SHAPES = (
    Shape("distinct lines", distinct),
    Shape("distinct lines, every hunk moved", distinct, drift=True),
    Shape("one line repeated", lambda rng: b"pass\n"),
    Shape("two lines repeated, every hunk moved", two_kinds, context=24, drift=True),
    Shape("a file for each hunk", distinct, file_each=True),
    Shape("two lines repeated, last hunk conflicts", two_kinds, conflict=True),
)


def make(shape: Shape, patch_lines: int) -> tuple[bytes, MemoryTree, dict[str, File]]:
    """A patch, the tree that it is for, and the right changes."""
    rng, size = random.Random(0), 2 * shape.context + 1
    count = patch_lines // (size + 2 + 2 * shape.file_each)
    patch: list[bytes] = []
    old: dict[str, list[bytes]] = {}
    new: dict[str, list[bytes]] = {}
    for number in range(count):
        path = f"pkg/m{number * shape.file_each}.py"
        if path not in old:
            patch.append(f"--- a/{path}\n+++ b/{path}\n".encode())
        lines = [shape.line(rng) for _ in range(size)]
        above, gone, below = lines[: shape.context], lines[shape.context], lines[-shape.context :]
        start = 1 if shape.file_each else number * size + 1
        removed = b"absent\n" if shape.conflict and number == count - 1 else gone
        patch.append(b"@@ -%d,%d +%d,%d @@\n" % (start, size, start, size))
        patch += [*(b" " + x for x in above), b"-" + removed, b"+new\n", *(b" " + x for x in below)]
        extra = [shape.line(rng)] * shape.drift
        old.setdefault(path, []).extend(extra + lines)
        new.setdefault(path, []).extend([*extra, *above, b"new\n", *below])
    before, after = ({p: File(b"".join(x)) for p, x in side.items()} for side in (old, new))
    return b"".join(patch), MemoryTree(before), after


def seconds(shape: Shape, patch_lines: int) -> float:
    data, tree, expected = make(shape, patch_lines)
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        patch = locate(parse_patch(data, shape.name), tree)
        try:
            changes = {} if is_applied(patch, tree) else apply_patch(patch, tree)
        except Conflict:
            changes = None
        times.append(time.process_time() - start)
        if changes != (None if shape.conflict else expected):
            sys.exit(f"{shape.name}: wrong result")
    return min(times)


def main() -> int:
    print(f"{'CPU time, best of ' + str(REPEATS):42}{SMALL:>8,} lines{LARGE:>8,} lines   ratio")
    ratios = []
    for shape in SHAPES:
        small, large = seconds(shape, SMALL), seconds(shape, LARGE)
        ratios.append(large / small)
        print(f"{shape.name:42}{small * 1000:11.0f} ms{large * 1000:11.0f} ms{ratios[-1]:8.1f}")
    return int(max(ratios) > WORST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
