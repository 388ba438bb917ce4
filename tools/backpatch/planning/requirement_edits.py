"""What a patch does to a list of requirements, in any of the files that hold one."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

from packaging.requirements import InvalidRequirement, Requirement

from ..diff import FilePatch
from ..diff.scopes import own_heading, section_name
from .file_kinds import is_dist_info

_LISTING = re.compile(
    r"(?i)(?!.*\.egg-info/)(.*/)?"
    r"([^/]*require(ment|s)[^/]*|(requirements|reqs)(/.*)?|dependencies|deps)\.(txt|in|pip)"
)
_COMMENT = re.compile(r"(^|\s)#.*")
_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'""")
_INDEX_OPTION = re.compile(r"^(-[if]|--(extra-)?index-url|--find-links)\b.*")
_BRACKETS = "[]()}"
# The sections that list what users install.
_PROJECT_TABLES = {
    "pyproject.toml": ("project", "project.optional-dependencies"),
    "setup.cfg": ("options", "options.extras_require"),
}
_NOT_FOR_USERS = {
    "pyproject.toml": ("requires=",),
    "setup.py": ("setup_requires=", "tests_require=", "test_requirements="),
    "setup.cfg": ("setup_requires=", "tests_require="),
}
# The sections that no build reads.
_TOOL_SETTINGS = re.compile(
    r"(tool[.:])?(dependency-groups|pytest|coverage|tox|mypy|pyright|ruff|black|isort|flake8|pylint"
    r"|codespell|typos|towncrier|hatch\.envs|poetry\.group|(pdm|poetry)\.dev-dependencies)\b"
)

# A line's requirements, and whatever else it says.
_Line = tuple[list[Requirement], str]


@dataclass
class RequirementEdit:
    """A change to one list. `kept` are its neighbours, which show what list it is."""

    removed: list[Requirement]
    added: list[Requirement]
    kept: list[Requirement]
    is_plain: bool  # the list says that it is no extra's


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
        section = own_heading(hunk) if file.path in _PROJECT_TABLES else ""
        (old, old_rest), (new, new_rest) = (_lists(x, section, read) for x in (hunk.old, hunk.new))
        if old_rest != new_rest:
            return None
        for place in {**old, **new}:
            before, after = old.get(place, []), new.get(place, [])
            removed = [each for each in before if each not in after]
            added = [each for each in after if each not in before]
            if not (removed or added):
                continue
            section, opening, _ = place
            if section not in ("", *_PROJECT_TABLES.get(file.path, [section])):
                return None
            if opening.startswith(_NOT_FOR_USERS.get(file.path, ())):
                return None
            is_plain = opening == "install_requires=" or place[:2] == ("project", "dependencies=")
            kept = [each for each in before if each in after]
            edits.append(RequirementEdit(removed, added, kept, is_plain))
    return edits


def _lists(
    lines: list[bytes], section: str, read: Callable[[str], _Line]
) -> tuple[dict[tuple[str, str, str], list[Requirement]], str]:
    """The requirements by section, opening line and all that comes before, and the other text."""
    lists: dict[tuple[str, str, str], list[Requirement]] = {}
    opening = rest = ""
    for line in lines:
        section = section_name(line) or section
        if not _TOOL_SETTINGS.match(section):
            requirements, other = read(line.decode("utf-8-sig", "replace").strip())
            opening, rest = other.rstrip(_BRACKETS) or opening, rest + other
            lists.setdefault((section, opening, rest.rstrip(_BRACKETS)), []).extend(requirements)
    return lists, rest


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
    text = _INDEX_OPTION.sub("", _COMMENT.sub("", line)).partition("--hash")[0].rstrip("\\ ")
    found = _parsed(text)
    return found, "" if found else text.replace(" ", "")


def _read_quoted(line: str) -> _Line:
    found = []

    def take(string: re.Match[str]) -> str:
        is_key = string.string[string.end() :].lstrip().startswith((":", "="))
        parsed = [] if is_key else _parsed(string[0][1:-1])
        found.extend(parsed)
        return "" if parsed else string[0]

    return found, re.sub(r"[\s,]", "", _QUOTED.sub(take, _COMMENT.sub("", line)))


def _parsed(text: str) -> list[Requirement]:
    try:
        return [Requirement(text.strip())]
    except InvalidRequirement:
        return []
