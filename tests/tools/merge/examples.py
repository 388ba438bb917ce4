"""Runs the merge on small texts."""

from __future__ import annotations

from textwrap import dedent

from backpatch.merge import merge
from backpatch.tree import File, MemoryTree, Overlay


def as_file(content):
    if content is None or isinstance(content, File):
        return content
    return File(content if isinstance(content, bytes) else dedent(content).encode())


def tree(files):
    return MemoryTree({path: as_file(content) for path, content in files.items()})


def merge_files(base, changes, release):
    return merge(tree(base), tree(changes).files, tree(release))


def merge_one(base, patched, release, path="m.py"):
    """The result, and the file's text afterwards."""
    result = merge_files({path: base}, {path: patched}, {path: release})
    return result, Overlay(tree({path: release}), result.changes).read(path).data.decode("latin-1")


def merged(base, patched, release, path="m.py"):
    result, text = merge_one(base, patched, release, path)
    assert not result.conflicts
    return text


def reason(base, patched, release, path="m.py"):
    result, text = merge_one(base, patched, release, path)
    assert not result.clean
    assert "<<<<<<< release\n" in text
    return result.conflicts[0].detail
