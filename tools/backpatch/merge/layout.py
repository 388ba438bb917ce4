"""Compares statements by what they mean, where the release lays them out in its own way."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress

from .alignment import Alignment
from .hunks import MergeHunk, PlacementError, Splice
from .sequences import Difference
from .source import Language, Source
from .syntax import statement_tree
from .token_merge import ALREADY_REFORMATTED, REFORMATTED, merge_tokens
from .tokens import code_keys, tokenize

_MOST_LINES = 200


def place_in_other_layout(hunk: MergeHunk, alignment: Alignment) -> Splice | None:
    """None unless the release rewrote the lines at the hunk, and kept what they mean."""
    base, release = hunk.base, alignment.release
    if base.language not in (Language.PYTHON, Language.C):
        return None
    for old, new in _regions(hunk, alignment):
        if not new or max(len(old), len(new)) > _MOST_LINES:
            continue
        if base[old] == release[new]:
            break
        if _meaning(base, old) == _meaning(release, new):
            return _place(hunk, alignment, Difference(old, new))
    return None


def found_in_other_layout(hunk: MergeHunk, alignment: Alignment) -> Splice | None:
    """The release has the hunk's statements, between the same two as the patch."""
    base, patched, release = hunk.base, hunk.patched, alignment.release
    if base.language is not Language.PYTHON or not hunk.has_code:
        return None
    wanted, (old, new) = _with_neighbours(patched, hunk.new), next(_regions(hunk, alignment))
    if max(len(wanted), len(old), len(new)) > _MOST_LINES:
        return None
    meaning = _meaning(patched, wanted)

    first = len(patched.statements(range(wanted.start, patched.whole_statements(hunk.new).start)))

    def find(source: Source, span: range) -> int | None:
        """Where the hunk's own first statement stands."""
        near = _with_neighbours(source, span)
        own = _meaning(source, near) if len(near) <= 2 * _MOST_LINES else []
        starts = [*source.statements(near), near.stop]
        places = (i for i in range(len(own)) if own[i : i + len(meaning)] == meaning)
        return next((starts[i + first] for i in places), None)

    line = find(release, new) if meaning else None
    if line is None or find(base, old) is not None:
        return None
    return Splice(hunk, release, range(line, line), [], ALREADY_REFORMATTED, "upstream")


def _with_neighbours(source: Source, span: range) -> range:
    """Its whole statements, and one more on either side."""
    span = source.whole_statements(span)
    above, below = source.statement_above(span.start), source.statement_below(span.stop)
    start = span.start if above is None else above
    return source.whole_statements(range(start, span.stop if below is None else below + 1))


def _regions(hunk: MergeHunk, alignment: Alignment) -> Iterator[Difference]:
    """The statements around the hunk. Then its function, since wrapped lines pair up by chance."""
    base, release = hunk.base, alignment.release
    above, below = alignment.neighbours(hunk.old)
    gap = alignment.gap(base.whole_statements(range(above + 1, below)), unedited=True)
    yield Difference(base.whole_statements(gap.old), release.whole_statements(gap.new))
    for own in base.around(hunk.old)[-1:]:
        namesakes = release.named(own.name)
        if len(namesakes) == len(base.named(own.name)) == 1 and hunk.old.start > own.lines.start:
            yield Difference(own.lines, namesakes[0].lines)


def _place(hunk: MergeHunk, alignment: Alignment, region: Difference) -> Splice:
    release = alignment.release
    own, span = _whole_statements(hunk, release, region)
    # At full width it meets the patch's other hunks in these lines, and is placed with them.
    whole = Splice(hunk, release, span, hunk.applied_to(own), REFORMATTED)
    if whole.lines == release[span]:
        return whole.trimmed()
    if own:
        with suppress(PlacementError):  # tokens keep the release's layout
            splice = merge_tokens(hunk, alignment)
            is_inside = span.start <= splice.span.start and splice.span.stop <= span.stop
            is_plain = splice.detail == REFORMATTED and is_inside
            if is_plain and _result(splice, span) == _result(whole, span):
                return splice
    return whole


def _whole_statements(hunk: MergeHunk, release: Source, region: Difference) -> Difference:
    """The hunk widened to the nearest ends of statements, and the release's lines for it."""
    pairs = zip(_statements(hunk.base, region.old), _statements(release, region.new))
    edges = [(region.old.start, region.new.start)]
    edges += [edge for a, b in pairs for edge in ((a.start, b.start), (a.stop, b.stop))]
    edges.append((region.old.stop, region.new.stop))
    first = bisect_left(edges, (hunk.old.start + 1, 0)) - 1
    last = max(first, bisect_left(edges, (hunk.old.stop, 0)))
    (i0, j0), (i1, j1) = edges[first], edges[last]
    return Difference(range(i0, i1), range(j0, j1))


def same_statement(base: Source, line: int, release: Source, counterpart: int) -> bool:
    old = base.whole_statements(range(line, line + 1))
    new = release.whole_statements(range(counterpart, counterpart + 1))
    return max(len(old), len(new)) <= _MOST_LINES and _meaning(base, old) == _meaning(release, new)


def _result(splice: Splice, region: range) -> list[object]:
    """What the release's lines `region` mean after the splice."""
    release, span = splice.release, splice.span
    above, below = range(region.start, span.start), range(span.stop, region.stop)
    source = Source(release.path, "".join(release[above] + splice.lines + release[below]))
    return _meaning(source, source.span)


def _meaning(source: Source, span: range) -> list[object]:
    def of(lines: range) -> object:
        tree = source.language is Language.PYTHON and statement_tree("".join(source[lines]))
        return source.depth(lines.start), tree or code_keys(tokenize(source, lines))

    return list(map(of, _statements(source, span)))


def _statements(source: Source, span: range) -> list[range]:
    return [source.whole_statements(range(i, i + 1)) for i in source.statements(span)]
