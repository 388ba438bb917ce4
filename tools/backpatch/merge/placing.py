"""Places one hunk in one stretch of the release, by the plainest rule that fits."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from .alignment import Alignment
from .drift import check_depth, check_drift, doubt_about
from .hunks import BESIDE, EXACTLY, NEAR, MergeHunk, PlacementError, Splice, reindented
from .imports import import_span, merge_imports
from .insertion import check_wrapping, insert
from .layout import found_in_other_layout, place_in_other_layout
from .presence import already_there, check_gone, check_not_repeated
from .sequences import shifted
from .source import WORD, Language, Source, indent_of
from .token_merge import REFORMATTED, merge_tokens

CONTEXT = 3

_OTHER_IMPORTS = "the release has other imports here"


def place(hunk: MergeHunk, alignment: Alignment) -> Splice:
    """Raises PlacementError with the reason of the rule that came nearest."""
    window = alignment.window.old
    forms = [f for f in hunk.forms() if window.start <= f.old.start and f.old.stop <= window.stop]
    if not forms:
        raise PlacementError("the hunk reaches beyond the code that moved")
    if splice := _first(_in_context, forms, alignment):
        return splice
    found = _first(already_there, forms, alignment)
    # Code that means what the base's does cannot hold the hunk's code, whatever its lines say.
    if (forms[0].has_code or not found) and (splice := place_in_other_layout(forms[0], alignment)):
        return splice
    if found:
        check_depth(found, alignment)
    if splice := found or found_in_other_layout(forms[0], alignment):
        check_gone(splice)
        return splice
    splice = _among_edits(forms, alignment)
    check_depth(splice, alignment)
    check_not_repeated(splice, alignment)
    return splice


def _among_edits(forms: list[MergeHunk], alignment: Alignment) -> Splice:
    hunk = forms[0]
    splice = _first(_between_neighbours, forms, alignment)
    if import_span(hunk):
        splice = splice or merge_imports(hunk, alignment)
        return replace(splice, doubt=_OTHER_IMPORTS if hunk.new else "")
    splice = splice or _by_lines_or_tokens(forms, alignment)
    if splice.status != "placed" or splice.detail == REFORMATTED:
        return splice
    check_drift(splice, alignment)
    return replace(splice, doubt=splice.doubt or doubt_about(splice, alignment))


def _first(
    rule: Callable[[MergeHunk, Alignment], Splice | None],
    forms: list[MergeHunk],
    alignment: Alignment,
) -> Splice | None:
    return next(filter(None, (rule(form, alignment) for form in forms)), None)


def _by_lines_or_tokens(forms: list[MergeHunk], alignment: Alignment) -> Splice:
    hunk = forms[0]
    if hunk.old:
        return _first(_same_lines, forms, alignment) or merge_tokens(hunk, alignment)
    if not hunk.base.continues(hunk.old.start):
        return insert(hunk, alignment)
    try:
        splice = insert(hunk, alignment)
        check_wrapping(splice, alignment)
    except PlacementError:
        with suppress(PlacementError):
            return merge_tokens(hunk, alignment)
        raise
    return splice


def _site(hunk: MergeHunk, alignment: Alignment, context: int) -> range | None:
    """Where the release has the removed lines and this many on either side, byte for byte."""
    base, release, old = hunk.base, alignment.release, hunk.old
    wanted = range(max(old.start - context, 0), min(old.stop + context, len(base.lines)))
    offsets = {
        counterpart - i for i in wanted if (counterpart := alignment.counterpart(i)) is not None
    }
    for offset in sorted(offsets):
        found = shifted(wanted, offset)
        at_top = old.start == 0 and offset != 0
        at_end = old.stop == len(base.lines) and found.stop != len(release.lines)
        if found.start >= 0 and release[found] == base[wanted] and not (at_top or at_end):
            return shifted(old, offset)
    return None


def _in_context(hunk: MergeHunk, alignment: Alignment) -> Splice | None:
    span = _site(hunk, alignment, CONTEXT)
    if span is None or already_there(hunk, alignment):
        return None
    return Splice(hunk, alignment.release, span, hunk.added, EXACTLY)


def _between_neighbours(hunk: MergeHunk, alignment: Alignment) -> Splice | None:
    span = _site(hunk, alignment, 1)
    near = hunk.base[range(max(hunk.old.start - 1, 0), hunk.old.stop + 1)]
    if span is None or not any(map(WORD.search, near)):
        return None
    return Splice(hunk, alignment.release, span, hunk.added, NEAR)


def _same_lines(hunk: MergeHunk, alignment: Alignment) -> Splice | None:
    """The release has the removed lines in a row, perhaps at another depth."""
    release, first = alignment.release, alignment.counterpart(hunk.old.start)
    if first is None:
        return None
    span = shifted(hunk.old, first - hunk.old.start)
    text = next((i for i, line in enumerate(hunk.removed) if line.strip()), 0)
    if release.stripped[span.start : span.stop] != [line.strip() for line in hunk.removed]:
        return None
    indents = indent_of(hunk.removed[text]), indent_of(release.lines[first + text])
    if not _same_roles(hunk, release, span, is_shifted=indents[0] != indents[1]):
        return None
    with suppress(PlacementError):
        expected = reindented(hunk.removed, *indents)
        if list(map(str.rstrip, expected)) == list(map(str.rstrip, release[span])):
            splice = Splice(hunk, release, span, reindented(hunk.added, *indents), BESIDE)
            if indents[0] == indents[1]:
                return splice
            doubt = "the release has these lines at another depth"
            return replace(splice, detail="at another depth", doubt=doubt, doubt_is_slight=True)
    return None


def _same_roles(hunk: MergeHunk, release: Source, span: range, *, is_shifted: bool) -> bool:
    """Equal lines may begin a statement on one side and continue one on the other."""
    base, old = hunk.base, hunk.old
    if release.language is not Language.PYTHON:
        return True
    if is_shifted and hunk.patched.statements(hunk.new) and not base.statements(old):
        return False  # a comment or a wrapped line says nothing of the block's depth
    edges = (old.start, span.start), (old.stop, span.stop)
    return all(base.continues(i) == release.continues(j) for i, j in edges)
