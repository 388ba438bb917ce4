"""Merges a hunk of Python imports as a set of names, whatever their layout."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from .alignment import Alignment
from .hunks import MergeHunk, PlacementError, Splice
from .sequences import Difference
from .source import Language, LineKind, Source, indent_of, split_lines

_IMPORT = re.compile(r"(?:from|import)\s")
_LONGEST_LINE = 88
_REACH = 150  # lines on either side of a hunk, so that a hunk's cost is not the file's


class Name(NamedTuple):
    module: str  # empty for a plain `import`
    spelling: str  # with its `as`

    @property
    def order(self) -> list[str]:
        return [part.lower() for part in self if part]

    @property
    def plain(self) -> Name:
        """Without the `x as x` that marks a re-export for type checkers."""
        name, _, alias = self.spelling.partition(" as ")
        return Name(self.module, name) if name == alias else self


@dataclass
class _Statement:
    """An import, or any other lines, which have no names."""

    text: str
    names: list[Name]


def import_span(hunk: MergeHunk) -> Difference | None:
    """The hunk widened to whole statements, if all of them are imports at one depth."""
    base, patched = hunk.base, hunk.patched
    if base.language is not Language.PYTHON:
        return None
    old, new = base.whole_statements(hunk.old), patched.whole_statements(hunk.new)
    if max(len(old), len(new)) > 2 * _REACH:
        return None
    heads = [base.lines[i] for i in base.statements(old)]
    heads += [patched.lines[i] for i in patched.statements(new)]
    if len(set(map(indent_of, heads))) == 1 and all(_IMPORT.match(h.lstrip()) for h in heads):
        return Difference(old, new)
    return None


def merge_imports(hunk: MergeHunk, alignment: Alignment) -> Splice:
    edit = import_span(hunk)
    if edit is None:
        raise PlacementError("not only imports")
    release = alignment.release
    before, after = _read(hunk.base, edit.old), _read(hunk.patched, edit.new)
    had, has = ([name for each in side for name in each.names] for side in (before, after))
    if set(had) == set(has):
        raise PlacementError("the release changed the same code")
    if any(each.text.strip() and not each.names and each not in before for each in after):
        raise PlacementError("the release changed the same code")  # a comment would be dropped
    indent = next(indent_of(each.text) for each in before + after if each.names)
    block = _block(release, alignment.gap(hunk.old).new, indent)
    ours = _read(release, block)
    present = {name for each in ours for name in each.names}
    dropped = [name for name in had if name not in has]
    absent = [name for name in dropped if name not in present]
    if absent and absent != dropped:
        raise PlacementError(
            f"the release does not import `{absent[0].spelling}`, which the hunk removes"
        )
    if known := [name for name in has if name not in had and name in present]:
        _check_not_moved(hunk, known, indent)
    for name in dropped:
        _remove(ours, name)
    theirs = _read(hunk.patched, _block(hunk.patched, edit.new, indent)) if has else []
    neighbours = {name for each in theirs for name in each.names} - set(has)
    if not dropped and any(name.plain in present for name in neighbours - present):
        _unmark(theirs + after)
    for statement in after:
        wanted = [name for name in statement.names if name not in had and name not in present]
        if wanted:
            _add(ours, statement, wanted, theirs)
    lines = split_lines("".join(each.text for each in ours))
    splice = Splice(hunk, release, block, lines, "as names in the release's imports")
    modules = {name.module for name in present} - {""}
    slight = all(
        name.module in modules and _in_order(ours, name) and _in_order(theirs + after, name)
        for name in set(has) - set(had) - present
    )
    return replace(splice, doubt_is_slight=slight).trimmed()


def _check_not_moved(hunk: MergeHunk, names: list[Name], indent: str) -> None:
    """The release has these added names. If the base had them too, another hunk removes them."""
    for statement in _read(hunk.base, _block(hunk.base, hunk.old, indent)):
        if moved := [name for name in names if name in statement.names]:
            raise PlacementError(f"the patch moves `{moved[0].spelling}` among other imports")


def _in_order(statements: list[_Statement], name: Name) -> bool:
    """Whether the names from its module are sorted, which leaves one place for it."""
    names = [each for statement in statements for each in statement.names]
    names = [*dict.fromkeys(each for each in names if each.module == name.module)]
    return any(names == sorted(names, key=key) for key in _SORT_KEYS)


def _block(release: Source, near: range, indent: str) -> range:
    """The run of imports at this depth that touches `near`."""
    runs: list[range] = []
    adjoining = False
    stop = min(near.start + min(len(near), _REACH) + _REACH, len(release.lines))
    for i in release.statements(range(near.start - _REACH, stop)):
        line = release.lines[i]
        is_import = indent_of(line) == indent and bool(_IMPORT.match(line, len(indent)))
        if is_import:
            start = runs.pop().start if adjoining else i
            runs.append(release.whole_statements(range(start, i + 1)))
        adjoining = is_import

    def apart(run: range) -> int:
        lines = range(run.stop, near.start) or range(near.stop, run.start)
        return len(release.statements(lines))

    best = min(runs, key=apart, default=None)
    if best is None or (indent and apart(best)):
        raise PlacementError("the release has no imports here")
    return best


def _read(source: Source, span: range) -> list[_Statement]:
    statements = []
    for i in span:
        if not source.continues(i):
            text = "".join(source[source.whole_statements(range(i, i + 1))])
            statements.append(
                _Statement(text, _names(text) if source.kinds[i] is LineKind.STATEMENT else [])
            )
    return statements


def _names(text: str) -> list[Name]:
    try:
        (node,) = ast.parse(text.lstrip()).body
    except (SyntaxError, ValueError):
        raise PlacementError("an import here cannot be read") from None
    if not isinstance(node, (ast.Import, ast.ImportFrom)):
        raise PlacementError("an import here cannot be read")
    module = "." * node.level + (node.module or "") if isinstance(node, ast.ImportFrom) else ""
    return [Name(module, f"{a.name} as {a.asname}" if a.asname else a.name) for a in node.names]


def _remove(ours: list[_Statement], name: Name) -> None:
    for statement in ours:
        if name in statement.names:
            _rewrite(statement, [each for each in statement.names if each != name])


def _unmark(statements: list[_Statement]) -> None:
    """For a release that imports the same names without marking them as re-exports."""
    for statement in statements:
        if any(name != name.plain for name in statement.names):
            _rewrite(statement, [name.plain for name in statement.names])


def _add(
    ours: list[_Statement], new: _Statement, wanted: list[Name], theirs: list[_Statement]
) -> None:
    """Add the names `wanted` of `new`, which is one of the patch's imports `theirs`."""
    module = wanted[0].module
    homes = [each for each in ours if module and each.names and each.names[0].module == module]
    one_per_line = all(len(each.names) == 1 for each in [new, *homes])
    # The patch could have added to its own import from that module, and chose not to.
    apart = wanted == new.names and any(
        each.names and each.names[0].module == module and each != new for each in theirs
    )
    if homes and not (one_per_line or apart):
        home = max(homes, key=lambda each: len(set(each.names) & set(new.names)))
        names = list(home.names)
        for name in wanted:
            names.insert(_rank(names, name, new.names), name)
        _rewrite(home, names)
    elif wanted != new.names:
        raise PlacementError(
            f"the release does not import from `{module or new.names[0].spelling}`"
        )
    else:
        ours.insert(_slot(ours, new, theirs), _Statement(new.text, new.names))


def _rank(names: list[Name], name: Name, theirs: list[Name]) -> int:
    """A name's place in a list: sorted if the list is, else after its neighbour in the patch."""
    for key in _SORT_KEYS:
        if names == sorted(names, key=key) and theirs == sorted(theirs, key=key):
            return sum(key(each) < key(name) for each in names)
    index = theirs.index(name)
    if index + 1 == len(theirs):
        return len(names)
    return next((names.index(each) + 1 for each in reversed(theirs[:index]) if each in names), 0)


def _by_type(name: Name) -> str:
    """isort's order: constants, classes, the rest."""
    first = name.spelling.split()[0]
    return f"{0 if first.isupper() else 1 if first[0].isupper() else 2}{name.spelling.lower()}"


_SORT_KEYS: list[Callable[[Name], str]] = [
    _by_type,
    lambda name: name.spelling.lower(),
    lambda name: name.spelling,
]


def _slot(ours: list[_Statement], new: _Statement, theirs: list[_Statement]) -> int:
    """Between the imports that are its neighbours in the patch, and in its own paragraph."""
    index = theirs.index(new)
    above, below = _anchor(ours, theirs[:index][::-1]), _anchor(ours, theirs[index + 1 :])
    start = above[0] + 1 if above else 0
    stop = below[0] if below else len(ours)
    if start > stop:
        return start
    blanks = [i for i in range(start, stop) if ours[i].text.isspace()]
    if blanks and above and above[1]:
        stop = blanks[0]
    elif blanks and below and below[1]:
        start = blanks[-1] + 1
    order = new.names[0].order
    earlier = [i for i in range(start, stop) if ours[i].names and ours[i].names[0].order < order]
    return earlier[-1] + 1 if earlier else start


def _anchor(ours: list[_Statement], theirs: list[_Statement]) -> tuple[int, bool] | None:
    """Where the release has the first of `theirs` that it has, and if no blank line came first."""
    adjoining = True
    for statement in theirs:
        adjoining = adjoining and not statement.text.isspace()
        for index, each in enumerate(ours):
            if set(each.names) & set(statement.names):
                return index, adjoining
    return None


def _rewrite(statement: _Statement, names: list[Name]) -> None:
    """Give it these names, keeping its shape and the lines of the names that stay."""
    text, statement.names = statement.text, names
    if not names:
        statement.text = ""
        return
    indent, lines = indent_of(text), split_lines(text)
    newline = "\r\n" if text.endswith("\r\n") else "\n"
    head = f"{indent}from {names[0].module} import " if names[0].module else f"{indent}import "
    own = {line.partition("#")[0].strip(" \t\r\n,"): line for line in lines[1:-1] if "," in line}
    exploded = len(lines) > 2 and lines[-1].strip() == ")"
    comments = "".join(f"  {c.rstrip()}" for c in re.findall("#.*", lines[0] if exploded else text))
    flat = head + ", ".join(name.spelling for name in names)
    fits = len(flat) <= _LONGEST_LINE or len(lines[0].rstrip()) > _LONGEST_LINE
    if not names[0].module or (fits and not exploded):
        statement.text = flat + comments + newline
    else:
        inner = indent_of(lines[1]) if exploded else indent + "    "
        body = (own.get(name.spelling, f"{inner}{name.spelling},{newline}") for name in names)
        statement.text = f"{head}({comments}{newline}{''.join(body)}{indent}){newline}"
