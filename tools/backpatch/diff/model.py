"""A parsed patch, as values."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

_OPPOSITE = {" ": " ", "-": "+", "+": "-"}


@dataclass(frozen=True)
class Hunk:
    """`old_start` and `new_start` count the lines above the hunk on each side."""

    old_start: int
    new_start: int
    lines: tuple[tuple[str, bytes], ...]  # (" ", "-" or "+", the line with its ending)
    heading: str = field(default="", compare=False)  # what follows the second @@

    @cached_property
    def old(self) -> list[bytes]:
        return [text for tag, text in self.lines if tag != "+"]

    @cached_property
    def new(self) -> list[bytes]:
        return [text for tag, text in self.lines if tag != "-"]

    @property
    def margins(self) -> tuple[int, int]:
        """The number of unchanged lines at the hunk's top and at its bottom."""
        changed = [number for number, (tag, _) in enumerate(self.lines) if tag != " "]
        return changed[0], len(self.lines) - 1 - changed[-1]

    def reversed(self) -> Hunk:
        lines = tuple((_OPPOSITE[tag], text) for tag, text in self.lines)
        return Hunk(self.new_start, self.old_start, lines)


@dataclass(frozen=True)
class BinaryHunk:
    delta: bool  # git's copy-and-insert instructions, rather than the whole file
    data: bytes


@dataclass(frozen=True)
class LossyDecoding:
    """Why a patch may have been damaged on its way. The blob ids can settle it."""

    reason: str
    needs_proof: bool = False  # refuse even when the ids cannot tell


@dataclass(frozen=True)
class FilePatch:
    """One file's change. No `old_path` creates the file, and no `new_path` deletes it."""

    old_path: str | None
    new_path: str | None
    hunks: tuple[Hunk, ...] = ()
    # Without a move, two different paths are two names for one file, as in `diff x.orig x`.
    move: Literal["rename", "copy"] | None = None
    executable: bool | None = None  # None keeps the run bit
    was_executable: bool | None = None  # where the patch says so
    binary: tuple[BinaryHunk, ...] = ()  # forwards, then backwards if the patch has it
    old_id: str = ""  # git's blob ids, perhaps abbreviated
    new_id: str = ""
    rewrite: bool = False  # `git diff -B`: the old contents may be another file's source
    may_create: bool = False  # nothing but `@@ -0,0` says whether the file is new
    prefixed: bool | None = None  # whether its paths start as a/ and b/ do, where a header tells
    doubt: LossyDecoding | None = None

    @property
    def path(self) -> str:
        return self.new_path or self.old_path or ""

    def paths(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, (self.old_path, self.new_path))))


@dataclass(frozen=True)
class Message:
    subject: str = ""
    body: str = ""
    author: str = ""  # "Name <mail>"
    date: str = ""  # RFC 2822


@dataclass(frozen=True)
class Commit:
    message: Message
    files: tuple[FilePatch, ...]


@dataclass(frozen=True)
class Patch:
    name: str
    commits: tuple[Commit, ...]
    notes: tuple[str, ...] = ()  # oddities that a person should hear of
    sha256: str = field(default="", compare=False)  # of the file that it was read from
    strip: int | None = None  # the -p that a quilt series gives it

    def files(self) -> Iterator[FilePatch]:
        return (file for commit in self.commits for file in commit.files)

    def paths(self) -> tuple[str, ...]:
        """Every path that the patch touches, in its own order."""
        return tuple(dict.fromkeys(path for file in self.files() for path in file.paths()))

    def map_files(self, change: Callable[[FilePatch], FilePatch | None]) -> Patch:
        """The patch with `change` made to each file. None leaves that file out."""
        commits = (
            Commit(commit.message, tuple(filter(None, map(change, commit.files))))
            for commit in self.commits
        )
        return replace(self, commits=tuple(commits))

    def without(self, paths: Collection[str]) -> Patch:
        return self.map_files(lambda file: None if file.path in paths else file)

    def with_only(self, file: FilePatch) -> Patch:
        return replace(self, commits=(Commit(Message(), (file,)),))

    def relocated(self, move: Callable[[str], str | None]) -> Patch:
        """The patch with each path put through `move`. None leaves that file out."""

        def relocate(file: FilePatch) -> FilePatch | None:
            old = move(file.old_path) if file.old_path else None
            new = move(file.new_path) if file.new_path else None
            if file.move == "rename" and old and not new:
                # The file moves out of sight, whatever it holds.
                return FilePatch(old, None, move="rename")
            if file.move and new and not old:
                return replace(file, new_path=new)  # its source will be reported as missing
            if (file.old_path and not old) or (file.new_path and not new):
                return None
            return replace(file, old_path=old, new_path=new)

        return self.map_files(relocate)
