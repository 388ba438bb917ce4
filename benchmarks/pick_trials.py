"""Run `backpatch pick --prerequisites` on real upstream fixes, and count the verdicts.

Usage: python benchmarks/pick_trials.py [--clones DIR] [SET...]

The cases are in pick_trials.tsv. DIR holds clones named OWNER+NAME, or else GitHub is asked. This
runs other projects' tests: those that dial outside hosts are deselected.

The set "security" is of well-known security fixes. The two others were drawn at random, two commits
to a project, from commits of 2022 to 2025 that say "fix" and change both code and a test. Each goes
to the newest release that is at least six months older, which may not have the bug.
"""

from __future__ import annotations

import argparse
import csv
import tempfile
from collections import Counter
from pathlib import Path

from backpatch.errors import BackpatchError
from backpatch.pick.picking import pick_commits
from backpatch.pick.prover import ProofSettings

OFFLINE_TESTS = " and ".join(
    f"not {word}"
    for word in (
        "requires_network",
        "different_connection_pool",
        "TestTimeout",
        "proxy_error",
        "test_errors",
    )
)


def outcome(case: dict[str, str], clones: Path | None) -> str:
    name = case["repository"]
    clone = clones / name.replace("/", "+") if clones else f"https://github.com/{name}"
    with tempfile.TemporaryDirectory() as folder:
        try:
            result = pick_commits(
                case["pin"],
                case["commits"].split(),
                clone,
                root=Path(folder),
                output=Path(folder, "dist"),
                prerequisites=True,
                proof=ProofSettings(keyword=OFFLINE_TESTS),
            )
        except BackpatchError:
            return "error"
    took_more = any(fix.reason == "prerequisite" for fix in result.fixes)
    return f"{result.verdict.value}, with prerequisites" if took_more else result.verdict.value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--clones", type=Path)
    arguments = parser.parse_args()
    counts: dict[str, Counter[str]] = {}
    with Path(__file__).with_suffix(".tsv").open(encoding="utf-8") as table:
        for case in csv.DictReader(table, delimiter="\t"):
            if case["set"] in arguments.sets or not arguments.sets:
                found = outcome(case, arguments.clones)
                counts.setdefault(case["set"], Counter())[found] += 1
                print(*case.values(), found, sep="\t", flush=True)
    for name, counted in counts.items():
        print(f"{name}: " + "; ".join(f"{count} {word}" for word, count in counted.most_common()))


if __name__ == "__main__":
    main()
