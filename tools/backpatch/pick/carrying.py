"""Merging commits' code into a release, in memory."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from ..diff.formatting import difference
from ..errors import Finding
from ..merge import MergeResult, merge
from ..planning.requirement_edits import is_listing
from ..planning.requires_dist import RequiresDist
from ..tree import Changes, File, MemoryTree, Overlay, Tree, net_changes
from .commits import UpstreamCommit
from .inert_edits import has_same_result, spelled_as_release, without_prose, without_version_bump
from .layout import PROJECT_FILES, CodeAt, CommitFiles, PackageLayout, sort_files

_PROSE_LEFT_OUT = "changes to docstrings and comments were left out, as they conflict"
_RESPELLED = "functions that the fix rewrites also take upstream's newer annotations and layout"


@dataclass(frozen=True)
class CarriedCommit:
    """One commit, merged into `target`. `base` and `changes` have the release's paths."""

    commit: UpstreamCommit
    base: CodeAt
    changes: Changes
    target: Tree
    result: MergeResult
    remark: str = ""  # what had to give way for it to merge

    @property
    def merged(self) -> Tree:
        return Overlay(self.target, self.result.changes)

    @property
    def is_upstream(self) -> bool:
        """Whether the target has the change, if perhaps with other comments or annotations."""
        if self.result.clean:
            return self.result.upstream
        states = ((self.base.read(p), new, self.target.read(p)) for p, new in self.changes.items())
        return all(
            old and new and held and has_same_result(old.data, new.data, held.data)
            for old, new, held in states
        )


@dataclass(frozen=True)
class WheelOutline:
    """Of the release's published wheel. Empty if it has none."""

    top_level_names: frozenset[str] = frozenset()
    metadata: bytes = b"Metadata-Version: 2.1\n"


class Carrier:
    """Takes commits to one release. It remembers, as a search asks for the same ones often."""

    def __init__(self, release: Tree, package: str, wheel: WheelOutline) -> None:
        self.release_layout = PackageLayout(release.paths(), package, wheel.top_level_names)
        self._release = release
        self._metadata = wheel.metadata
        self.bytes_merged = 0
        self.may_guess = False  # for a result that is kept only if tests prove it
        self._files: dict[str, CommitFiles] = {}
        self._carried: dict[tuple[object, ...], CarriedCommit] = {}

    def files_of(self, commit: UpstreamCommit) -> CommitFiles:
        if commit.id not in self._files:
            files = sort_files(commit, self.release_layout)
            paths = {path: path.removeprefix(files.layout.root) for path in files.others}
            more = {p: own for p, own in paths.items() if self._reaches_metadata(commit, p, own)}
            others = tuple(path for path in files.others if path not in more)
            self._files[commit.id] = replace(files, code={**files.code, **more}, others=others)
        return self._files[commit.id]

    def with_code(self, commits: Iterable[UpstreamCommit]) -> list[UpstreamCommit]:
        return [commit for commit in commits if self.files_of(commit).code]

    def tests_of(self, commits: Iterable[UpstreamCommit]) -> list[str]:
        return [path for commit in commits for path in self.files_of(commit).tests]

    def base_of(self, commit: UpstreamCommit) -> CodeAt:
        return CodeAt(commit.before, self.files_of(commit), self.release_layout)

    def carry_all(self, commits: Sequence[UpstreamCommit], target: Tree) -> list[CarriedCommit]:
        """Each commit on top of the one before, up to and including the first that conflicts."""
        carried: list[CarriedCommit] = []
        key: tuple[object, ...] = (id(target), self.may_guess)
        for commit in commits:
            key += (commit.id,)
            if key not in self._carried:
                self._carried[key] = self._carry(commit, carried[-1].merged if carried else target)
            carried.append(self._carried[key])
            if not carried[-1].result.clean:
                break
        return carried

    def _reaches_metadata(self, commit: UpstreamCommit, path: str, own: str) -> bool:
        """Whether the file's change is one to requirements, which the release's wheel can take."""
        if not (own in PROJECT_FILES or is_listing(own)) or not self._release.read(own):
            return False
        old, new = commit.before.read(path), commit.after.read(path)
        if not (old and new):
            return False
        result = merge(MemoryTree({own: old}), {own: new}, self._release, cautious=False)
        if not result.clean or result.changes.keys() != {own}:
            return False
        change = difference(own, self._release.read(own), result.changes[own])
        requires = RequiresDist("METADATA", self._metadata, own)
        try:
            return bool(requires.take(change) and requires.as_patch())
        except Finding:
            return False

    def _carry(self, commit: UpstreamCommit, target: Tree) -> CarriedCommit:
        files = self.files_of(commit)
        base = self.base_of(commit)
        changes: Changes = {own: commit.after.read(path) for path, own in files.code.items()}
        changes = _edited(base, changes, changes, without_version_bump)
        result = merge(base, changes, target)
        self.bytes_merged += sum(len(file.data) for file in changes.values() if file)
        exact = CarriedCommit(commit, base, changes, target, result)
        if result.clean:
            return exact
        stuck = {conflict.base_path for conflict in result.conflicts}
        plain = _edited(base, changes, stuck, without_prose)
        respelled = _respelled(base, target, result)
        for other_base, other_changes in ((base, plain), (respelled, changes)):
            if other_changes != changes or other_base is not base:
                again = merge(other_base, other_changes, target)
                if again.clean:
                    how = _RESPELLED if other_base is not base else _PROSE_LEFT_OUT
                    remark = f"{', '.join(sorted(stuck))}: {how}"
                    return replace(exact, changes=other_changes, result=again, remark=remark)
        if self.may_guess and (guessed := merge(base, changes, target, cautious=False)).clean:
            doubts = "; ".join(
                f"{each.path}:{each.line}: {each.detail}" for each in result.conflicts
            )
            return replace(exact, result=guessed, remark=f"merged only as its tests pass: {doubts}")
        return exact


def _respelled(base: Tree, target: Tree, result: MergeResult) -> Tree:
    files = {}
    for path, home in {(each.base_path, each.path) for each in result.conflicts}:
        ours, theirs = base.read(path), target.read(home)
        if ours and theirs and path.endswith(".py"):
            lines = [each.base_line for each in result.conflicts if each.base_path == path]
            files[path] = replace(ours, data=spelled_as_release(ours.data, theirs.data, lines))
    return Overlay(base, files) if net_changes(base, files) else base


def _edited(
    base: Tree, changes: Changes, paths: Collection[str], edit: Callable[[bytes, bytes], bytes]
) -> Changes:
    """`changes`, with those Python files put through `edit`, which gets both of their states."""
    edited = dict(changes)
    for path in paths:
        old, new = base.read(path), changes.get(path)
        if old and new and path.endswith(".py"):
            edited[path] = File(edit(old.data, new.data), new.executable)
    return net_changes(base, edited)
