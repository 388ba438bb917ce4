"""Merges a patch's files one by one."""

from __future__ import annotations

from difflib import SequenceMatcher

from backpatch.merge.result import MergeResult, Placement, Status
from backpatch.tree import Changes, File, Tree, net_changes


def merge(base: Tree, changes: Changes, target: Tree) -> MergeResult:
    """Carry `changes`, a patch's effect on `base`, over to `target`. Nothing is written."""
    merged: dict[str, File | None] = {}
    placements: list[Placement] = []
    for path, patched in net_changes(base, changes).items():
        original, current = base.read(path), target.read(path)
        if current == patched:
            placements.append(Placement(path, 0, "upstream", "already there", path, 0))
        elif current == original:
            merged[path] = patched
            placements.append(Placement(path, 0, "placed", "exactly", path, 0))
        elif original and patched and current:
            data = _merge_lines(path, original.data, patched.data, current.data, placements)
            merged[path] = File(data, current.executable)
        else:
            ours, theirs = (file.data if file else b"" for file in (current, patched))
            merged[path] = File(_marked(ours, theirs))
            placements.append(Placement(path, 0, "conflict", "added or deleted", path, 0))
    return MergeResult(net_changes(target, merged), tuple(placements))


def _marked(ours: bytes, theirs: bytes) -> bytes:
    return b"<<<<<<< release\n" + ours + b"=======\n" + theirs + b">>>>>>> patch\n"


def _merge_lines(
    path: str, original: bytes, patched: bytes, current: bytes, placements: list[Placement]
) -> bytes:
    old, new, ours = (data.splitlines(keepends=True) for data in (original, patched, current))
    in_new, in_ours = (
        {
            i + k: j + k
            for i, j, size in SequenceMatcher(None, old, side).get_matching_blocks()
            for k in range(size)
        }
        for side in (new, ours)
    )
    stable = [(i, in_new[i], in_ours[i]) for i in sorted(in_new) if i in in_ours]
    out: list[bytes] = []
    i0 = j0 = k0 = 0
    for i, j, k in [*stable, (len(old), len(new), len(ours))]:
        was, theirs, has = b"".join(old[i0:i]), b"".join(new[j0:j]), b"".join(ours[k0:k])
        if was != theirs:
            status: Status
            if has == theirs:
                status, detail = "upstream", "already there"
            elif has == was:
                status, detail, has = "placed", "exactly", theirs
            else:
                status, detail, has = "conflict", "both changed these lines", _marked(has, theirs)
            placements.append(Placement(path, k0 + 1, status, detail, path, i0 + 1))
        out += [has, *old[i : i + 1]]
        i0, j0, k0 = i + 1, j + 1, k + 1
    return b"".join(out)
