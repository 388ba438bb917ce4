"""What a patch does to a list of requirements, in any of the files that hold one."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import groupby

from packaging.requirements import InvalidRequirement, Requirement

from ..diff import FilePatch
from .file_kinds import is_dist_info

_LISTING = re.compile(r"(.*/)?([^/]*requirements[^/]*|requirements/.*)\.(txt|in)")
_COMMENT = re.compile(r"(^|\s)#.*")
_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'""")
# The lists that only the build and the tests install.
_NOT_FOR_USERS = {
    "pyproject.toml": ("requires=",),
    "setup.py": ("setup_requires=", "tests_require=", "test_requirements="),
    "setup.cfg": ("setup_requires=", "tests_require="),
}

# A line's requirements, and whatever else it says.
_Line = tuple[list[Requirement], str]


@dataclass
class RequirementEdit:
    """A change to one list. `kept` are its neighbours, which show what list it is."""

    removed: list[Requirement] = field(default_factory=list)
    added: list[Requirement] = field(default_factory=list)
    kept: list[Requirement] = field(default_factory=list)


def is_listing(path: str) -> bool:
    """Whether `path` is a requirements file, such as requirements/common.txt."""
    return bool(_LISTING.fullmatch(path))


def requirement_edits(file: FilePatch) -> list[RequirementEdit] | None:
    """None unless requirements and comments are all that the file's hunks change."""
    read = _reader(file.path)
    if read is None or not file.hunks:
        return None
    edits = []
    for hunk in file.hunks:
        lines = [(tag, *read(line.decode(errors="replace").strip())) for tag, line in hunk.lines]
        opening = ""
        for is_list, run in groupby(lines, lambda line: line[0] != " " or not line[2]):
            edit, others = RequirementEdit(), {"-": "", "+": "", " ": ""}
            for tag, requirements, other in run:
                {"-": edit.removed, "+": edit.added, " ": edit.kept}[tag].extend(requirements)
                others[tag] += other
            if not is_list:
                opening = other
            elif others["-"] != others["+"]:
                return None
            elif edit.removed or edit.added:
                if (others["-"] or opening).startswith(_NOT_FOR_USERS.get(file.path, ())):
                    return None
                edits.append(_net(edit))
    return edits


def _net(edit: RequirementEdit) -> RequirementEdit:
    same = [each for each in edit.removed if each in edit.added]
    return RequirementEdit(
        [each for each in edit.removed if each not in same],
        [each for each in edit.added if each not in same],
        edit.kept + same,
    )


def _reader(path: str) -> Callable[[str], _Line] | None:
    if is_dist_info(path):
        return read_metadata_line if path.endswith("/METADATA") else None
    if is_listing(path) or path == "setup.cfg":
        return _read_bare
    return _read_quoted if path in ("setup.py", "pyproject.toml") else None


def read_metadata_line(line: str) -> _Line:
    name, _, value = line.partition(":")
    found = _parsed(value) if name.lower() == "requires-dist" else []
    return found, "" if found else line or "\n"


def _read_bare(line: str) -> _Line:
    text = _COMMENT.sub("", line).partition("--hash")[0].rstrip("\\ ")
    found = _parsed(text)
    return found, "" if found else text.replace(" ", "")


def _read_quoted(line: str) -> _Line:
    found = []

    def take(string: re.Match[str]) -> str:
        is_key = string.string[string.end() :].lstrip().startswith(":")
        parsed = [] if is_key else _parsed(string[0][1:-1])
        found.extend(parsed)
        return "" if parsed else string[0]

    return found, re.sub(r"[\s,]", "", _QUOTED.sub(take, _COMMENT.sub("", line)))


def _parsed(text: str) -> list[Requirement]:
    try:
        return [Requirement(text.strip())]
    except InvalidRequirement:
        return []
