"""Carrying a patch's changes to requirements into a wheel's METADATA."""

from __future__ import annotations

import re
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ..diff import Conflict, FilePatch, Hunk
from ..diff.lines import split_lines
from .file_kinds import is_dist_info, is_side_file
from .requirement_edits import RequirementEdit, is_listing, read_metadata_line, requirement_edits

_EXTRA = re.compile(r'( and )?extra == "([^"]+)"(?(1)|( and )?)')
_FOR_DEVELOPERS = re.compile(
    r"(test(s|ing)?|(?<![a-z])(dev(el)?|docs?|lint|build|ci|bench\w*|typing|mypy|examples?))(?![a-z])"
)
_FOR_USERS = re.compile(
    r"requirements([-_/](base|common|core|default|install|main|prod|runtime))?\.\w+"
)
_DEVICE = re.compile(r"(?<![a-z])(cpu|cuda|rocm|[hntx]pu|neuron)(?![a-z])")


@dataclass(frozen=True)
class _Dependency:
    """A requirement in a form that is the same however a build back end wrote it."""

    name: str
    constraint: object
    extra: str
    is_exact: bool

    @classmethod
    def of(cls, requirement: Requirement) -> _Dependency:
        marker = str(requirement.marker or "")
        extra = _EXTRA.search(marker)
        condition = re.sub("[()]", "", _EXTRA.sub("", marker))
        extras = frozenset(map(canonicalize_name, requirement.extras))
        constraint = extras, requirement.specifier, requirement.url, condition
        name, is_exact = canonicalize_name(requirement.name), "==" in str(requirement.specifier)
        return cls(name, constraint, extra[2] if extra else "", is_exact)


class RequiresDist:
    """One METADATA file, and the edits that `take` collects for it."""

    def __init__(self, path: str, data: bytes, patch_name: str) -> None:
        self._path, self._patch_name = path, patch_name
        self._lines = split_lines(data)
        self._entries = set(_entries(self._lines).values())
        self._removed: list[Requirement] = []
        self._added: list[Requirement] = []

    def take(self, file: FilePatch) -> bool | None:
        """True if the file's change is now in hand, False if this wheel's requirements do not come
        from that file, and None if there is no telling."""
        # No build reads a new list until another change tells it to.
        is_known = file.old_path is not None and not is_side_file(file.path)
        may_be_read = _FOR_USERS.fullmatch(file.path) or (
            is_known and self._may_come_from("", file.path)
        )
        edits = requirement_edits(file)
        if edits is None:
            return False if is_listing(file.path) and not may_be_read else None
        placed = [(edit, self._extras_of(edit, file.path)) for edit in edits]
        for edit, extras in placed:
            if extras is None or (not extras and not is_listing(file.path)):
                return None
            if not extras and may_be_read and self._may_concern(edit):
                return None
        for edit, extras in placed:
            for extra in extras or ():
                self._removed += [_in_extra(each, extra) for each in edit.removed]
                self._added += [_in_extra(each, extra) for each in edit.added]
        return any(extras for _, extras in placed)

    def as_patch(self) -> FilePatch | None:
        """The edits as a patch of METADATA, which may already be applied."""
        present = {e.name for e in map(_Dependency.of, self._added) if e in self._entries}
        for requirement in self._removed:
            entry = _Dependency.of(requirement)
            is_replaced = any(_Dependency.of(each).name == entry.name for each in self._added)
            is_required = any((e.name, e.extra) == (entry.name, entry.extra) for e in self._entries)
            is_settled = entry in self._entries or entry.name in present
            if (is_replaced or is_required) and not is_settled:
                problem = f"the patch changes `{requirement}`, which the wheel does not require"
                raise Conflict(self._patch_name, self._path, problem)
        old, new = self._lines, _swapped(self._lines, self._removed, self._added)
        if old == new:
            old = _swapped(new, self._added, self._removed)
        if old == new:
            return None
        lines = (*(("-", line) for line in old), *(("+", line) for line in new))
        return FilePatch(self._path, self._path, (Hunk(0, 0, lines),))

    def _may_concern(self, edit: RequirementEdit) -> bool:
        """Whether an edit whose list cannot be placed may still be to the wheel's requirements."""
        if any(_Dependency.of(each) in self._entries for each in edit.removed):
            return True
        if not (edit.kept or edit.removed):
            return True
        if edit.added and all(_Dependency.of(each) in self._entries for each in edit.added):
            return False
        # Another release has other pins. A frozen list has the same names, and feeds no ranges.
        kinds = {(entry.name, entry.is_exact) for entry in self._entries}
        signs = map(_Dependency.of, edit.removed or edit.kept)
        return (any if edit.removed else all)((s.name, s.is_exact) in kinds for s in signs)

    def _extras_of(self, edit: RequirementEdit, path: str) -> list[str] | None:
        """The extras that were built from this list, with "" for the plain requirements."""
        if edit.is_plain or is_dist_info(path):  # where each line names its own
            return [""]

        def matches(requirements: Sequence[Requirement], extra: str) -> int:
            entries = (replace(_Dependency.of(each), extra=extra) for each in requirements)
            return sum(entry in self._entries for entry in entries)

        scores = {}
        for extra in sorted({entry.extra for entry in self._entries}):
            score = matches([*edit.kept, *edit.removed, *edit.added], extra)
            is_most = 2 * score > len(edit.kept) + len(edit.removed)
            if is_most and self._may_come_from(extra, path):
                scores[extra] = score
        best = [extra for extra, score in scores.items() if score == max(scores.values())]
        # Several extras may read one file, but in a project's own file each has its list.
        return None if len(best) > 1 and not (edit.kept and is_listing(path)) else best

    def _may_come_from(self, extra: str, path: str) -> bool:
        """The lists for developers, and for other devices, share pins with the users' own."""
        if _FOR_DEVELOPERS.search(path) and not _FOR_DEVELOPERS.search(extra):
            return False
        device = _DEVICE.search(path)
        return not device or device[0] in (_DEVICE.findall(extra) or self._devices())

    def _devices(self) -> list[str]:
        """What the wheel's name, label or requirements say it is for. Others say so themselves."""
        own = b"".join(line for line in self._lines if line.startswith((b"Name:", b"Version:")))
        if named := _DEVICE.findall(re.sub(r"\+cu(?=\d)", "+cuda", own.decode(errors="replace"))):
            return named
        needs_cuda = any(e.name.startswith("nvidia-") and not e.extra for e in self._entries)
        return ["cuda"] if needs_cuda else ["cuda", "cpu"]


def extra_of(requirement: Requirement) -> str:
    return _Dependency.of(requirement).extra


def _in_extra(requirement: Requirement, extra: str) -> Requirement:
    moved = copy(requirement)
    if extra:
        condition = f"({requirement.marker}) and " if requirement.marker else ""
        moved.marker = Marker(f'{condition}extra == "{extra}"')
    return moved


def _header_count(lines: Sequence[bytes]) -> int:
    return next((at for at, line in enumerate(lines) if not line.strip(b"\r\n")), len(lines))


def _entries(lines: Sequence[bytes]) -> dict[int, _Dependency]:
    return {
        at: _Dependency.of(requirement)
        for at, line in enumerate(lines[: _header_count(lines)])
        for requirement in read_metadata_line(line.decode(errors="replace"))[0]
    }


def _swapped(
    lines: list[bytes], removed: Sequence[Requirement], added: Sequence[Requirement]
) -> list[bytes]:
    """A new requirement takes the place of the old one of its name, or else goes last."""
    entries, going = _entries(lines), set(map(_Dependency.of, removed))
    ending = b"\r\n" if lines[0].endswith(b"\r\n") else b"\n"
    rows = [[] if entries.get(at) in going else [line] for at, line in enumerate(lines)]
    for entry, requirement in {_Dependency.of(each): each for each in added}.items():
        if entry not in entries.values():
            places = (at for at, old in entries.items() if old in going and old.name == entry.name)
            row = rows[next(places, max(entries, default=_header_count(lines) - 1))]
            if row and not row[-1].endswith(b"\n"):
                row[-1] += ending
            row.append(f"Requires-Dist: {requirement}".encode() + ending)
    return [line for row in rows for line in row]
