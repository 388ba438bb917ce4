"""Tells the code that a hunk was written for from other code that resembles it."""

from __future__ import annotations

from posixpath import basename

from .hunks import EXACTLY, NEAR, PlacementError, Splice
from .search import clear_best, similarity
from .source import WORD, Definition, Language, Source, indent_of

_MOST_BLANK_LINES = 3  # between two definitions


class LookAlike(PlacementError):
    """The hunk's lines are there, but in another function or block."""


def check_surroundings(splice: Splice) -> str:
    """Raises LookAlike. Returns a note if the release has the hunk's function by another name."""
    hunk, release, span, lines = splice.hunk, splice.release, splice.span, splice.lines
    if splice.status == "upstream":
        lines = hunk.added or hunk.removed
        if hunk.old and hunk.new and span.start in release.span:
            span = range(span.start, span.start + 1)
    was, now = enclosing(hunk.base, hunk.old, hunk.added), enclosing(release, span, lines)
    meant, landed = (f"`{each.name}`" if each else "the top level" for each in (was, now))
    if meant == landed:
        ours, theirs = _headings(release, span, lines), _headings(hunk.base, hunk.old, hunk.added)
        _check_headings(release, ours, hunk.base, theirs)
        return ""
    if was and now and _is_renamed(hunk.base, was, release, now):
        return f", in {meant}, which the release calls {landed}"
    if was and now and (_is_split_differently(splice, was, now) or _is_inherited(splice, was, now)):
        return f", in {landed}, where the release keeps this code of {meant}"
    if splice.status == "upstream" and not (was and now and _are_apart(was, now)):
        return ""  # what is gone, or reformatted, has no exact place
    raise LookAlike(f"it would land in {landed}, but the patch changes {meant}")


def enclosing(source: Source, span: range, lines: list[str]) -> Definition | None:
    """The innermost definition in which `lines` take the place of `span`."""
    first = next((i for i in span if source.stripped[i]), None)
    if first is not None:
        around = source.around(range(first, first + 1))
    elif source.language is not Language.PYTHON or source.continues(span.start):
        around = [d for d in source.around(span) if d.lines.start < span.start < d.lines.stop]
    else:
        # At the end of a body, only the indentation tells whose the new lines are.
        depth, above = _depth(lines), source.statement_above(span.start)
        around = [
            d
            for d in ([] if above is None else source.around(range(above, above + 1)))
            if (span.start < d.lines.stop if depth is None else source.depth(d.lines.start) < depth)
        ]
    return around[-1] if around else None


def may_have_moved(base: Source, definition: Definition, found: Definition) -> bool:
    """Whether it has the same dotted name, or is that method of one of the class's bases."""
    if found.name == definition.name:
        return True
    owner, home = (each.name.rpartition(".")[0] for each in (definition, found))
    heads = (base.statements(each.lines) for each in base.named(owner))
    return found.short_name == definition.short_name and any(
        home in WORD.findall("".join(base[base.whole_statements(range(i, i + 1))]))
        for statements in heads
        for i in statements
        if base.stripped[i].startswith("class ")
    )


def _are_apart(was: Definition, now: Definition) -> bool:
    return any(old != new for old, new in zip(was.name.split("."), now.name.split(".")))


def _is_renamed(base: Source, was: Definition, release: Source, now: Definition) -> bool:
    """One name differs, nothing else could stand in for it, and the file's uses of it follow."""
    old_parts, new_parts = was.name.split("."), now.name.split(".")
    changed = [i for i, (old, new) in enumerate(zip(old_parts, new_parts)) if old != new]
    if len(old_parts) != len(new_parts) or len(changed) != 1:
        return False
    old, new = (".".join(parts[: changed[0] + 1]) for parts in (old_parts, new_parts))
    if base.named(new) or release.named(old) or basename(base.path) != basename(release.path):
        return False
    if _is_used(base, old) and not _is_used(release, new):
        return False
    reach = len(was.lines) + _MOST_BLANK_LINES
    nearby = range(now.lines.start - reach, now.lines.stop + reach)
    rivals = {each for i in nearby for each in release.around(range(i, i + 1))}
    scored = (
        (similarity(base[was.lines], release[each.lines]), each)
        for each in rivals
        if each.name.count(".") == was.name.count(".") and not base.named(each.name)
    )
    return clear_best(scored) == now


def _is_split_differently(splice: Splice, was: Definition, now: Definition) -> bool:
    """One side moved these very lines into a helper, which their old function calls."""
    base, release, span = splice.hunk.base, splice.release, splice.span
    if splice.detail not in (EXACTLY, NEAR):
        return False
    lines = release[range(max(span.start - 1, 0), span.stop + 1)]
    inside = (i for i in range(span.start - 1, span.stop + 1) if i in now.lines)
    if not any(WORD.search(release.lines[i]) for i in inside):
        return False  # added lines, found by the blank line and the function that follow it
    if any(list(base.find(lines, twin.lines)) for twin in base.named(now.name)):
        return False
    return (not release.named(was.name) and _calls(base, now.name, was)) or (
        not base.named(now.name) and _calls(release, was.name, now)
    )


def _is_inherited(splice: Splice, was: Definition, now: Definition) -> bool:
    """The release defines the method in a class that, in the base, inherits it."""
    base = splice.hunk.base
    only_one = not base.named(now.name) and not splice.release.named(was.name)
    return only_one and may_have_moved(base, now, was)


def _calls(source: Source, caller: str, callee: Definition) -> bool:
    bodies = ("".join(source[each.lines][1:]) for each in source.named(caller))
    return any(callee.short_name in WORD.findall(body) for body in bodies)


def _is_used(source: Source, name: str) -> bool:
    return any(source.words[word] > 1 for word in WORD.findall(name)[-1:])


def _headings(source: Source, span: range, lines: list[str]) -> list[str]:
    """The first lines of the statement and of the blocks that hold `span`, innermost first."""
    start = next((i for i in span if source.stripped[i]), span.start)
    line = source.statement_above(start)
    depth = _depth(source[span] or lines) or 0
    found = []
    if line is not None and source.continues(start):
        depth = source.depth(line) + 1
    while line is not None:
        if source.depth(line) < depth:
            found.append(source.lines[line - 1 if source.stripped[line] == "{" else line])
        line = source.parents[line]
    return found


def _check_headings(release: Source, ours: list[str], base: Source, theirs: list[str]) -> None:
    """A heading may have been edited. One that the other side has too is another block's."""
    landed, meant = _outermost_own(ours, theirs), _outermost_own(theirs, ours)
    if landed and meant and (_has_block(base, landed) or _has_block(release, meant)):
        raise LookAlike(f"it would land under `{landed[0].strip()}`, not `{meant[0].strip()}`")


def _outermost_own(headings: list[str], others: list[str]) -> list[str]:
    """The outermost heading that `others` lack, and those around it."""
    common = set(map(str.strip, others))
    own = [i for i, heading in enumerate(headings) if heading.strip() not in common]
    return headings[own[-1] :] if own else []


def _has_block(source: Source, headings: list[str]) -> bool:
    spans = (range(i, i + 1) for i in source.find(headings[:1], source.span))
    return [_headings(source, span, [])[:1] for span in spans].count(headings[1:2]) == 1


def _depth(lines: list[str]) -> int | None:
    return next((len(indent_of(line)) for line in lines if line.strip()[:1] not in "#"), None)
