"""Merges real fixes into a release that is their own base, run through a formatter.

Run `python benchmarks/backports/reformatted.py CLONES`. Here the one right result is known, so a
clean merge that differs from it is a fault. It exits 1 if backpatch makes one.
"""

from __future__ import annotations

import argparse
import ast
import subprocess
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from history import Files
from score import Case, merge_changed_files_only, merge_with_git, read_cases

EVERY = 4  # of the cases
LINE_LENGTH = "64"  # short, so that many statements are wrapped anew


def formatted(data: bytes) -> bytes:
    ruff = [sys.executable, "-m", "ruff", "format", "--isolated", "--line-length", LINE_LENGTH, "-"]
    return subprocess.run(ruff, input=data, capture_output=True, check=False).stdout


def meaning(data: bytes) -> str | None:
    """The syntax tree, less what ruff changes in it: docstrings' spacing, and the u of u"text"."""
    try:
        tree = ast.parse(data)
    except SyntaxError:
        return None
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = "".join(str(node.value.value).split())
        elif isinstance(node, ast.Constant):
            node.kind = None
    return ast.dump(tree)


def both_ways(case: Case) -> Iterator[Case]:
    """The case's first Python file, with the release formatted, and then with the fix formatted."""
    path = min((p for p in case.base if p in case.fixed and p.endswith(".py")), default=None)
    if path is None:
        return
    own = case.base[path], case.fixed[path]
    other = formatted(own[0]), formatted(own[1])
    meanings = list(map(meaning, own))
    if all(meanings) and meanings == list(map(meaning, other)):
        for sides in (*own, other[0]), (*other, own[0]):
            base, fixed, release = ({path: data} for data in sides)
            yield replace(case, base=base, fixed=fixed, release=release)


def judge(merged: Files | None, fixed: Files) -> str:
    if merged is None:
        return "conflict"
    return "right" if all(meaning(merged[p]) == meaning(fixed[p]) for p in fixed) else "wrong"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", type=Path, help="a folder for clones named owner+name")
    parser.add_argument("--cases", type=Path, default=Path(__file__).with_name("held-out.tsv"))
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # old sources hold invalid escapes
    tools = {"git": merge_with_git, "backpatch": merge_changed_files_only}
    counts = {name: Counter[str]() for name in tools}
    for real in islice(read_cases(options.cases, options.clones), 0, None, EVERY):
        for case in both_ways(real):
            for name, tool in tools.items():
                result = judge(tool(case), case.fixed)
                counts[name][result] += 1
                if result == "wrong":
                    print(f"{name} is wrong on {case.name}")
    print(f"{'':10}right wrong conflict")
    for name, count in counts.items():
        print(f"{name:10}{count['right']:5}{count['wrong']:6}{count['conflict']:9}")
    return int(counts["backpatch"]["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
