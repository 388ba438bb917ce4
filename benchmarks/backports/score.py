"""Scores the merge, and git's, against backports that maintainers really made.

Run `python benchmarks/backports/score.py CLONES`. Repositories that the folder CLONES lacks are
cloned into it. Each tool merges the source files that the fix changes. backpatch may read the
other source files too, as `port` does. The row "changed only" is backpatch without them.
"""

from __future__ import annotations

import argparse
import ast
import gc
import re
import subprocess
import tempfile
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from math import sqrt
from pathlib import Path

from history import Clone, Files, SourceBefore, git

from backpatch.merge import merge
from backpatch.tree import File, MemoryTree, Overlay, Tree

_CONFLICT_MARKER = re.compile(rb"^<{7} ", re.MULTILINE)
_TOKEN = re.compile(rb'"(?:\\.|[^\\"\n])*"|\w+|\S')


@dataclass(frozen=True)
class Case:
    name: str
    kind: str  # hard, if `git apply` rejects the fix on the release branch
    base: Files
    fixed: Files
    release: Files
    backported: Files
    whole_base: Tree
    whole_release: Tree


def read_cases(listing: Path, clones: Path) -> Iterator[Case]:
    rows = defaultdict(list)
    for line in listing.read_text().splitlines():
        repository, *row = line.split()
        rows[repository].append(row)
    for repository, own_rows in rows.items():
        clone = Clone(repository, clones)
        fixes, backports, kinds = map(list, zip(*own_rows))
        for fix, backport, kind in zip(clone.commits(fixes), clone.commits(backports), kinds):
            sides = fix.before, fix.after, backport.before, backport.after
            base, fixed, release, backported = map(clone.files, sides)
            if any(map(_CONFLICT_MARKER.search, backported.values())):
                continue  # a bot committed its conflict, which is no answer
            trees = SourceBefore(clone, fix), SourceBefore(clone, backport)
            name = f"{repository} {backport.id[:12]}"
            yield Case(name, kind, base, fixed, release, backported, *trees)


def as_tree(files: Files) -> Tree:
    return MemoryTree({path: File(data) for path, data in files.items()})


def merge_with_backpatch(case: Case) -> Files | None:
    fixed = as_tree(case.fixed)
    changes = {path: fixed.read(path) for path in {*case.base, *case.fixed}}
    result = merge(case.whole_base, changes, case.whole_release)
    merged = Overlay(as_tree(case.release), result.changes)
    files = {path: file.data for path in merged.paths() if (file := merged.read(path))}
    return files if result.clean else None


def merge_changed_files_only(case: Case) -> Files | None:
    base, release = as_tree(case.base), as_tree(case.release)
    return merge_with_backpatch(replace(case, whole_base=base, whole_release=release))


def merge_with_git(case: Case) -> Files | None:
    """The merge that `git cherry-pick` makes, with its detection of renames."""
    stream = b""
    for branch, files in ("base", case.base), ("fixed", case.fixed), ("release", case.release):
        stream += f"commit refs/heads/{branch}\ncommitter - <-> 0 +0000\ndata 0\n".encode()
        if branch != "base":
            stream += b"from refs/heads/base\ndeleteall\n"
        for path, data in files.items():
            stream += b"M 644 inline %s\ndata %d\n%s\n" % (path.encode(), len(data), data)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        git(folder, "init", "--bare", "--template=")
        git(folder, "-c", "core.compression=0", "-c", "core.fsync=none", "fast-import", feed=stream)
        try:
            tree = git(folder, "merge-tree", "--write-tree", "release", "fixed").decode().strip()
        except subprocess.CalledProcessError as error:
            if error.returncode != 1:
                raise
            return None
        paths = git(folder, "ls-tree", "-r", "--name-only", tree).decode().splitlines()
        return {path: git(folder, "cat-file", "blob", f"{tree}:{path}") for path in paths}


@lru_cache(maxsize=16)
def meaning(path: str, data: bytes) -> object:
    """Python's syntax tree, docstrings included. For other files, the tokens."""
    if path.endswith(".py"):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                return ast.dump(ast.parse(data))
            except SyntaxError:
                pass
    return _TOKEN.findall(data)


def judge(merged: Files | None, wanted: Files) -> str:
    if merged is None:
        return "conflict"
    same = merged.keys() == wanted.keys() and all(
        data == wanted[path] or meaning(path, data) == meaning(path, wanted[path])
        for path, data in merged.items()
    )
    return "right" if same else "differs"


def share(count: int, total: int) -> str:
    """With Wilson's 95% interval."""
    if not total:
        return "none"
    squared = 1.96**2
    middle = (count + squared / 2) / (total + squared)
    reach = sqrt(squared * (count * (total - count) / total + squared / 4)) / (total + squared)
    return f"{count / total:.1%} ({middle - reach:.1%} to {middle + reach:.1%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", type=Path, help="a folder for clones named owner+name")
    parser.add_argument("--cases", type=Path, default=Path(__file__).with_name("held-out.tsv"))
    parser.add_argument("--verbose", action="store_true", help="print each case's results")
    options = parser.parse_args()
    gc.set_threshold(100_000)  # syntax trees keep the collector busy
    tools = {
        "git": merge_with_git,
        "backpatch": merge_with_backpatch,
        "changed only": merge_changed_files_only,
    }
    counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    lost: Counter[str] = Counter()
    for case in read_cases(options.cases, options.clones):
        results = {name: judge(tool(case), case.backported) for name, tool in tools.items()}
        for name, result in results.items():
            counts[case.kind, name][result] += 1
        lost[case.kind] += results["git"] == "right" != results["backpatch"]
        if options.verbose:
            print(case.name, case.kind, *(f"{name}: {each}" for name, each in results.items()))
    print(f"{'':18}right differs conflict  {'right, of all':26}differs, of clean")
    for (kind, name), count in sorted(counts.items()):
        right, differs, conflict = count["right"], count["differs"], count["conflict"]
        shares = f"{share(right, right + differs + conflict):26}{share(differs, right + differs)}"
        print(f"{kind} {name:13}{right:5}{differs:8}{conflict:9}  {shares}")
    print(f"Only git is right on {lost['easy']} easy cases and {lost['hard']} hard ones.")


if __name__ == "__main__":
    main()
