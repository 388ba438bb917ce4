"""The fix by release table, laid out to stay within 100 columns."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from ...planning.plan import FixState, Step
from ...releases.selection import Release
from ...status import retirable_fixes
from . import console

WIDTH = 100
_GAP = 2

Rows = Mapping[Release, Sequence[Step]]


def print_status(rows: Rows) -> None:
    projects = dict.fromkeys(release.project for release in rows)
    own = ({r: steps for r, steps in rows.items() if r.project is project} for project in projects)
    for number, (header, *body) in enumerate(table for each in own for table in _tables(each)):
        if number:
            console.say()
        console.print_table(header, body)
    if remarks := [line for remark in _remarks(rows) for line in _wrapped(remark)]:
        console.say("\n" + "\n".join(remarks))


def _tables(rows: Rows) -> Iterator[Sequence[Sequence[str]]]:
    """A row for each release. With many fixes, a row for each fix, in one table or more."""
    first, steps = next(iter(rows.items()))
    header = [first.project.name, *(step.fix.id for step in steps)]
    body = [[str(r.version), *(step.state.value for step in steps)] for r, steps in rows.items()]
    if _width(list(zip(header, *body))) <= WIDTH:
        yield [header, *body]
        return
    columns = [header]
    for column in _joined(body):
        if len(columns) > 1 and _width([*columns, column]) > WIDTH:
            yield list(zip(*columns))
            columns = [header]
        columns.append(column)
    yield list(zip(*columns))


def _joined(releases: Sequence[list[str]]) -> Iterator[list[str]]:
    """Neighbouring releases with the same answers share a column."""
    for states, run in groupby(releases, lambda cells: cells[1:]):
        first, *rest = (cells[0] for cells in run)
        yield [f"{first} to {rest[-1]}" if rest else first, *states]


def _width(columns: Sequence[Sequence[str]]) -> int:
    return sum(max(map(len, column)) + _GAP for column in columns) - _GAP


def _remarks(rows: Rows) -> Iterator[str]:
    said: dict[tuple[str, str], list[str]] = {}
    for release, steps in rows.items():
        if not release.is_covered:
            yield f"{release} is not locked. `backpatch lock` adds it to a workspace."
        for step in steps:
            if step.detail and step.state is not FixState.UNKNOWN:
                text = f"{step.fix.id}: {step.state.value}: {step.detail}"
                said.setdefault((release.project.name, text), []).append(str(release.version))
    for (project, text), versions in said.items():
        yield f"{project} {', '.join(versions)}: {text}"
    for fix_id in retirable_fixes(rows):
        yield f"Every locked release has {fix_id} upstream. `backpatch drop {fix_id}` retires it."


def _wrapped(remark: str) -> list[str]:
    """Only its first line is prose. A command in backticks stays whole, to be copied."""
    first, *rest = remark.split("\n")
    bound = re.sub(r"`[^`]*`", lambda command: command[0].replace(" ", "\0"), first)
    lines = textwrap.wrap(
        bound, WIDTH, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
    )
    return [*(line.replace("\0", " ") for line in lines), *rest]
