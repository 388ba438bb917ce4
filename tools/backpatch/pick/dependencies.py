"""A commit's changes to the project's requirements, where the release's wheel can take them."""

from __future__ import annotations

from collections.abc import Iterable

from ..diff import Message, format_patch, parse_patch, strip_paths
from ..errors import Finding
from ..merge import merge
from ..planning.requirement_edits import is_listing
from ..planning.requires_dist import RequiresDist
from ..tree import MemoryTree, Tree
from .commits import UpstreamCommit

_SETTINGS = ("setup.py", "setup.cfg", "pyproject.toml")


def requirement_files(
    commit: UpstreamCommit, paths: Iterable[str], root: str, release: Tree, metadata: bytes
) -> dict[str, str]:
    """Those of `paths` whose change reaches the wheel's `metadata`, with their release's paths."""
    found = {}
    for path in paths:
        own = path.removeprefix(root)
        if not (own in _SETTINGS or is_listing(own)) or not release.read(own):
            continue
        old, new = commit.before.read(path), commit.after.read(path)
        result = (
            merge(MemoryTree({own: old}), {own: new}, release, cautious=False)
            if old and new
            else None
        )
        if result and result.clean and result.changes.keys() == {own}:
            patch = parse_patch(format_patch(Message("-"), release, result.changes), own)
            requires = RequiresDist("METADATA", metadata, own)
            try:
                if requires.take(next(strip_paths(patch).files())) and requires.as_patch():
                    found[path] = own
            except Finding:
                continue
    return found
