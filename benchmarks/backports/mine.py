"""Lists fixes and the backports that their maintainers made, as rows for `score.py`.

Run `python benchmarks/backports/mine.py CLONES OWNER/NAME... > cases.tsv`.
"""

from __future__ import annotations

import argparse
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from history import Clone, git, git_applies, same_files

SINCE = "2015-01-01"
MOST_FILES = 8
MOST_PATCH_LINES = 600
MOST_CASES = {"hard": 100, "easy": 10}  # of one repository, so that none outweighs the rest

_TRAILER = re.compile(r"cherry.picked from commit ([0-9a-f]{40})")
_SUBJECT_TAGS = re.compile(r"^(\[[^]]*\] *|Backport PR #\d+:? *)+|( *\(#\d+\))+$")


def messages(clone: Path, *revisions: str) -> dict[str, str]:
    log = git(clone, "log", "-z", "--no-merges", f"--since={SINCE}", "--format=%H%B", *revisions)
    entries = log.decode(errors="replace").split("\0")
    return {entry[:40]: entry[40:] for entry in entries if entry}


def subject(message: str) -> str:
    return _SUBJECT_TAGS.sub("", message.partition("\n")[0].strip())


def backports(clone: Path) -> dict[str, str]:
    """One backport for each fix, found by its cherry-pick trailer or by an equal subject."""
    fixes = messages(clone, "HEAD")
    counts = Counter(map(subject, fixes.values()))
    by_subject = {
        title: fix
        for fix, message in fixes.items()
        if counts[title := subject(message)] == 1 and len(title) > 20
    }
    found = {}
    for commit, message in sorted(messages(clone, "--branches", "--tags", "^HEAD").items()):
        named = (fix for fix in _TRAILER.findall(message) if fix in fixes)
        if fix := next(named, by_subject.get(subject(message))):
            found[fix] = commit
    return found


def cases(clone: Clone) -> Iterator[tuple[str, str, str]]:
    """In the order of the fixes' ids, which is a random one."""
    pairs = dict(sorted(backports(clone.folder).items()))
    taken: Counter[str] = Counter()
    for fix, backport in zip(clone.commits([*pairs]), clone.commits([*pairs.values()])):
        drifted = fix.before != backport.before
        if not (drifted and len(fix.paths) <= MOST_FILES and same_files(fix, backport)):
            continue
        patch = clone.patch(fix)
        if patch.count(b"\n") <= MOST_PATCH_LINES:
            kind = "easy" if git_applies(patch, clone.files(backport.before)) else "hard"
            if taken[kind] < MOST_CASES[kind]:
                taken[kind] += 1
                yield fix.id[:12], backport.id[:12], kind
        if taken == MOST_CASES:
            return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", type=Path, help="a folder for clones named owner+name")
    parser.add_argument("repositories", nargs="+", metavar="OWNER/NAME")
    options = parser.parse_args()
    for repository in options.repositories:
        for row in cases(Clone(repository, options.clones)):
            print(repository, *row, sep="\t")
        sys.stdout.flush()


if __name__ == "__main__":
    main()
