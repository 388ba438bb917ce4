"""Finding a patch's file in a tree that keeps it under another name."""

from __future__ import annotations

from dataclasses import replace
from posixpath import splitext

from ..tree import Tree
from .model import FilePatch, Patch
from .old_code import has_old_code


def only_deletes(patch: Patch) -> bool:
    """Whether nothing but an absence can show that the patch is applied."""
    return all(file.new_path is None for file in patch.files())


def is_only_moved(patch: Patch, tree: Tree) -> bool:
    """Whether a patch that only deletes seems applied because a file has another name."""
    return only_deletes(patch) and any(moved_to(patch, file, tree) for file in patch.files())


def moved_to(patch: Patch, file: FilePatch, tree: Tree) -> str | None:
    """Another file that has half of the old lines, and what the patch removes from them."""
    old, own = _code(b"".join(line for hunk in file.hunks for line in hunk.old)), patch.paths()
    for path in tree.paths() if old else ():
        if path in own or splitext(path)[1] != splitext(file.path)[1]:
            continue
        found = tree.read(path)
        lines = _code(found.data) if found else set()
        # Of a file that it deletes, a patch has every line.
        if 2 * len(old & lines) >= max(len(old), 0 if file.new_path else len(lines)):
            there = patch.with_only(replace(file, old_path=path, new_path=path))
            if file.new_path is None or has_old_code(there, tree):
                return path
    return None


def _code(data: bytes) -> set[bytes]:
    """Without comments, as many files share a licence."""
    return {line for line in map(bytes.strip, data.splitlines()) if line[:1] not in b"#"}
