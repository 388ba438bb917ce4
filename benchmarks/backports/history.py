"""Reads a fix and its backport from a clone."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from git import Git

from backpatch.tree import File

Files = dict[str, bytes]

_SOURCE = re.compile(r"\.(py|pyi|pyx|pxd|c|h|cc|cpp|cxx|hpp|cu|cuh)(\.src)?$")
_NOT_SHIPPED = re.compile(
    r"(^|/)((?!_pytest)\w*tests?|testing|docs?|examples|benchmarks)/|(^|/)(test_\w*|conftest)\.py$"
)
_ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
}


def git(folder: Path, *arguments: str, feed: bytes = b"") -> bytes:
    command = ["git", "-C", str(folder), *arguments]
    return subprocess.run(
        command, input=feed, env=_ENVIRONMENT, capture_output=True, check=True
    ).stdout


def _is_shipped_source(path: str) -> bool:
    return bool(_SOURCE.search(path)) and not _NOT_SHIPPED.search(path)


@dataclass(frozen=True)
class Commit:
    """The source files that a commit changes, as blob ids. Tests and docs are left out."""

    id: str
    before: dict[str, str]
    after: dict[str, str]

    @property
    def paths(self) -> list[str]:
        return sorted({*self.before, *self.after})


class Clone:
    """`clones/owner+name`, which is cloned from GitHub if it is not there."""

    def __init__(self, repository: str, clones: Path) -> None:
        self.folder = clones / repository.replace("/", "+")
        if not self.folder.exists():
            url = f"https://github.com/{repository}.git"
            subprocess.run(["git", "clone", "--bare", url, str(self.folder)], check=True)
        self._git = Git(self.folder)
        self._blobs: dict[str, bytes] = {}

    def commits(self, ids: list[str]) -> list[Commit]:
        full_ids = git(self.folder, "rev-parse", *ids) if ids else b""
        listing = git(self.folder, "diff-tree", "--stdin", "--always", "-r", feed=full_ids)
        commits: list[Commit] = []
        for line in listing.decode().splitlines():
            entry, _, path = line.partition("\t")
            if not path:
                commits.append(Commit(entry, {}, {}))
            elif _is_shipped_source(path):
                for side, blob in zip((commits[-1].before, commits[-1].after), entry.split()[2:4]):
                    if blob.strip("0"):
                        side[path] = blob
        return commits

    def files(self, blobs: dict[str, str]) -> Files:
        return {path: self.data(blob) for path, blob in blobs.items()}

    def data(self, blob: str) -> bytes:
        if blob not in self._blobs:
            self._blobs[blob] = self._git.get_object_data(blob)[3]
        return self._blobs[blob]

    def patch(self, fix: Commit) -> bytes:
        return git(self.folder, "diff-tree", "-p", "--no-commit-id", fix.id, "--", *fix.paths)


class SourceBefore:
    """All source files as they were before a commit, as a tree. Tests and docs are left out."""

    def __init__(self, clone: Clone, commit: Commit) -> None:
        self._clone, self._commit = clone, commit

    @cached_property
    def _blobs(self) -> dict[str, str]:
        listing = git(self._clone.folder, "ls-tree", "-r", f"{self._commit.id}^").decode()
        entries = (line.split("\t") for line in listing.splitlines())
        return {path: entry.split()[2] for entry, path in entries if _is_shipped_source(path)}

    def read(self, path: str) -> File | None:
        blob = self._blobs.get(path)
        return File(self._clone.data(blob)) if blob else None

    def paths(self) -> list[str]:
        return [*self._blobs]


def same_files(fix: Commit, backport: Commit) -> bool:
    """Whether both change files of the same names. A folder may have been renamed."""
    ours, theirs = (sorted(PurePosixPath(p).name for p in c.paths) for c in (fix, backport))
    return ours == theirs


def git_applies(patch: bytes, files: Files) -> bool:
    with tempfile.TemporaryDirectory() as name:
        for path, data in files.items():
            Path(name, path).parent.mkdir(parents=True, exist_ok=True)
            Path(name, path).write_bytes(data)
        try:
            git(Path(name), "apply", "--check", feed=patch)
        except subprocess.CalledProcessError:
            return False
    return True
