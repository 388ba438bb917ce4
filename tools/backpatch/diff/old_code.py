"""Recognising the code that a patch replaces, where the patch no longer fits exactly."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby

from ..tree import Tree
from .lines import with_lf
from .matching import Text
from .model import Hunk, Patch
from .scopes import Outline


def has_old_code(patch: Patch, tree: Tree) -> bool:
    """Whether every change's old lines stand beside a line of its context, without its new ones.

    Code that was rewritten after the patch has neither, and is not taken for the old code.
    """
    files = [file for file in patch.files() if file.old_path or tree.read(file.path)]
    for file in files:
        found = tree.read(file.path)
        if not (found and file.hunks and file.old_path == file.new_path):
            return False
        text = Text.of(found.data).as_lf
        if not all(_is_unmade(each, hunk, text) for hunk in file.hunks for each in _changes(hunk)):
            return False
    return bool(files)


def _is_unmade(change: Hunk, hunk: Hunk, text: Text) -> bool:
    # The heading leaves out the definitions that start in the hunk's own context.
    opened_in_hunk = Outline(hunk.old).names_around(change, change.old_start)

    def is_in_place(lines: list[bytes]) -> bool:
        return any(
            text.admits(hunk, at) and {*opened_in_hunk} <= {*text.outline.names_around(change, at)}
            for at in text.find(lines)
        )

    above, below = change.margins
    old, added = change.old, change.new[above : len(change.new) - below]
    removes = len(old) > above + below
    signs = [old[: len(old) - below], old[above:]] if removes else [old]
    has_old = any(is_in_place(lines) for lines in signs if _is_missing(lines, hunk.new))
    return has_old and not (_is_missing(added, hunk.old) and is_in_place(added))


def _is_missing(lines: list[bytes], side: list[bytes]) -> bool:
    """Lines that both sides of a hunk have, or blank ones, do not tell the sides apart."""
    filled = any(line.strip() for line in lines)
    return filled and next(Text(side).as_lf.find(lines), None) is None


def _changes(hunk: Hunk) -> Iterator[Hunk]:
    """Each run of changed lines with one line of context, numbered from the hunk's top."""
    lines = [(tag, with_lf(line)) for tag, line in hunk.lines]
    end = 0
    for is_context, run in groupby(lines, lambda line: line[0] == " "):
        start, end = max(end - 1, 0), end + len(list(run))
        if not is_context:
            old_start = sum(tag != "+" for tag, _ in lines[:start])
            yield Hunk(old_start, old_start, tuple(lines[start : end + 1]))
