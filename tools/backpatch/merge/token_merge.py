"""Merges a hunk token by token, where the release edited or reformatted its lines."""

from __future__ import annotations

from keyword import iskeyword

from .alignment import Alignment
from .hunks import MergeHunk, PlacementError, Splice, shifted_indent
from .sequences import Difference, between, common, slides
from .source import WORD, Language, Source, indent_of, split_lines
from .tokens import BREAK, Token, code_keys, keys, token_edits, tokenize, untokenize

REFORMATTED = "in reformatted code"
ALREADY_REFORMATTED = "already there, reformatted"

_MOST_LINES = 400
_LEAST_SHARED = 0.5
_MOST_TOKENS_OF_SLIGHT_EDIT = 2
_BOTH_CHANGED = "the release changed the same code"


def merge_tokens(hunk: MergeHunk, alignment: Alignment) -> Splice:
    base, release = hunk.base, alignment.release
    region = alignment.gap(hunk.old, unedited=True)
    if max(map(len, region)) > _MOST_LINES:
        raise PlacementError("the release rewrote this code")
    # The patch's other hunks may lie in the region too. Each is merged by itself.
    old = tokenize(base, region.old)
    new = _tokens_in_place(base, region.old, hunk.applied_to(region.old))
    ours = tokenize(release, region.new)
    if keys(ours) == keys(new) != keys(old) and not _reindents(hunk):
        return Splice(hunk, release, region.new[:0], [], ALREADY_REFORMATTED, "upstream")
    merge = _TokenMerge(old, new, ours, base, release)
    touched = hunk.old or range(hunk.old.start - 1, hunk.old.stop + 1)
    merge.check_likeness(touched)
    merged = merge.run()
    lines = split_lines(untokenize(merged))
    # A line break or a last comma that leaves its brackets comes to mean something.
    if _sense(_tokens_in_place(release, region.new, lines)) != _sense(merged):
        raise PlacementError("the release wraps this statement differently")
    if code_keys(old) == code_keys(ours):
        return Splice(hunk, release, region.new, lines, REFORMATTED).trimmed()
    how = "token by token, in lines that the release edited"
    doubt = "the release edited the same lines"
    slight = merge.release_edit_size(touched) <= _MOST_TOKENS_OF_SLIGHT_EDIT
    return Splice(hunk, release, region.new, lines, how, "placed", doubt, slight).trimmed()


def _reindents(hunk: MergeHunk) -> bool:
    """Then the same tokens do not prove that the release has the same blocks."""
    before = {hunk.base.depth(i) for i in hunk.base.statements(hunk.old)}
    after = {hunk.patched.depth(i) for i in hunk.patched.statements(hunk.new)}
    return before != after


def _tokens_in_place(source: Source, span: range, lines: list[str]) -> list[Token]:
    """How `lines` read when they stand in place of `span`."""
    text = "".join([source.opening(span.start), *lines, *source.lines[span.stop : span.stop + 1]])
    return tokenize(Source(source.path, text), range(1, len(lines) + 1))


def _sense(tokens: list[Token]) -> list[str]:
    """A comma before a closing bracket is a token or not by the layout, so none counts."""
    own = keys(tokens)
    return [key for key, after in zip(own, own[1:]) if key != "," or after not in (")", "]", "}")]


class _TokenMerge:
    """The tokens of one region: the base's `old`, the patch's `new` and the release's `ours`."""

    def __init__(
        self, old: list[Token], new: list[Token], ours: list[Token], base: Source, release: Source
    ) -> None:
        self.old, self.new, self.ours = old, new, ours
        self.base, self.release = base, release
        self.counterparts = dict(common(keys(old), keys(ours)))

    def check_likeness(self, lines: range) -> None:
        """The release must have most of the words of the lines that the hunk changes."""
        words = [i for i, t in enumerate(self.old) if t.line in lines and WORD.search(t.key)]
        if sum(i in self.counterparts for i in words) < _LEAST_SHARED * len(words):
            raise PlacementError(
                "the release rewrote this code"
                if len(self.ours) > 2
                else "the release lacks this code"
            )

    def release_edit_size(self, lines: range) -> int:
        """How many tokens the release replaced, added or removed in these lines."""
        edits = between(self.counterparts.items(), range(len(self.old)), range(len(self.ours)))
        return sum(max(map(len, edit)) for edit in edits if self.old[edit.old.start].line in lines)

    def run(self) -> list[Token]:
        edits = self._fitted(token_edits(self.old, self.new))
        self._check_copies(edits)
        out = list(self.ours)
        removed, added = ({i for edit in edits for i in edit[side]} for side in (0, 1))
        kept = (i for i in range(len(self.old)) if i not in removed)
        for index, token in zip(kept, (t for j, t in enumerate(self.new) if j not in added)):
            self._relayout(out, index, token.gap)
        self._check_reindent(out)
        for edit in reversed(edits):
            span = self._site(edit.old)
            if span is not None:
                out[span.start : span.stop] = self._replacement(edit, span)
        return _separated(out)

    def _check_copies(self, edits: list[Difference]) -> None:
        """What the release replaced in these lines must not come back with the patch."""
        added = {self.new[j].key for edit in edits for j in edit.new}
        lines = {self.old[i].line for edit in edits for i in (edit.old.start - 1, edit.old.stop)}
        for i, token in enumerate(self.old):
            stale = token.is_name and i not in self.counterparts and token.line in lines
            if stale and token.key in added and not iskeyword(token.key):
                raise PlacementError(
                    f"the release replaced `{token.key}` here, but the patch adds more"
                )

    def _fitted(self, edits: list[Difference]) -> list[Difference]:
        """Each edit in a form that touches none of the release's."""
        fitted: list[Difference] = []
        old, new = keys(self.old), keys(self.new)
        for edit, following in zip(edits, [*edits[1:], None]):
            start = fitted[-1].old.stop + 1 if fitted else 1
            stop = following.old.start - 1 if following else len(old) - 1
            forms = [edit, *slides(edit, old, new, range(start, stop))]
            fits = [form for form in forms if self._site(form.old) is not None]
            if not fits:
                raise PlacementError(_BOTH_CHANGED)
            fitted.append(fits[0])
        return fitted

    def _site(self, old: range) -> range | None:
        """Where the release has these tokens, and the one on either side, in a row."""
        first = self.counterparts.get(old.start - 1)
        wanted = keys(self.old[old.start - 1 : old.stop + 1])
        if first is None or self.counterparts.get(old.stop) != first + len(old) + 1:
            return None
        if keys(self.ours[first : first + len(wanted)]) != wanted:
            return None
        return range(first + 1, first + 1 + len(old))

    def _relayout(self, out: list[Token], index: int, gap: str) -> None:
        """Give a token that the patch keeps the layout that the patch gives it."""
        was = self.old[index]
        if gap == was.gap:
            return
        if index in self.counterparts:
            counterpart = self.counterparts[index]
            out[counterpart] = out[counterpart]._replace(gap=self._gap(index, gap, counterpart))
        elif self.old[index - 1].key == BREAK and _indent(gap) != _indent(was.gap):
            raise PlacementError("the patch indents a line that the release changed")

    def _check_reindent(self, out: list[Token]) -> None:
        """A line that only the release has must not be left behind when its block moves."""
        if self.release.language is Language.C:
            return
        known, shifting = set(self.counterparts.values()), False
        for j, token in enumerate(self.ours[1:-1], 1):
            if self.ours[j - 1].key == BREAK:
                if j in known:
                    shifting = _indent(out[j].gap) != _indent(token.gap)
                elif shifting:
                    raise PlacementError(
                        "the patch indents a block to which the release added lines"
                    )

    def _replacement(self, edit: Difference, span: range) -> list[Token]:
        tokens = self.new[edit.new.start : edit.new.stop]
        anchor = edit.old.start
        if (
            not edit.old
            and (self.old[anchor - 1].line >= self.old[0].line + 1)
            and ("\n" not in self.old[anchor].gap or not self.old[anchor].key)
        ):
            anchor -= 1
        counterpart = span.start + anchor - edit.old.start
        out = [t._replace(gap=self._shifted(t.gap, anchor, counterpart)) for t in tokens]
        if out and edit.old:
            out[0] = out[0]._replace(gap=self._gap(edit.old.start, tokens[0].gap, span.start))
        return out

    def _gap(self, index: int, theirs: str, counterpart: int) -> str:
        was, ours = self.old[index].gap, self.ours[counterpart].gap
        if theirs == was:
            return ours
        if "\n" in was and "\n" in ours and "\n" in theirs:
            breaks = ours if _breaks(theirs) == _breaks(was) else theirs
            return _breaks(breaks) + shifted_indent(_indent(theirs), _indent(was), _indent(ours))
        return self._shifted(theirs, index, counterpart)

    def _shifted(self, gap: str, index: int, counterpart: int) -> str:
        """A gap of the patch's, indented as the release indents the statement around it."""
        if "\n" not in gap:
            return gap
        was, ours = self.old[index], self.ours[counterpart]
        indents = _margin(self.base, was.line), _margin(self.release, ours.line)
        return _breaks(gap) + shifted_indent(_indent(gap), *indents)


def _margin(source: Source, line: int) -> str:
    if line not in source.span:
        return ""
    return indent_of(source.lines[source.whole_statements(range(line, line)).start])


def _indent(gap: str) -> str:
    return gap.rpartition("\n")[2]


def _breaks(gap: str) -> str:
    return gap[: gap.rfind("\n") + 1]


def _separated(tokens: list[Token]) -> list[Token]:
    """Refuse layout that would change what the tokens are."""
    for before, token in zip(tokens, tokens[1:]):
        ends_line = before.key == BREAK or (before.role == "comment" and token.key != BREAK)
        glued = not token.gap and WORD.fullmatch(before.text[-1:] + token.text[:1])
        if ends_line and not token.gap.lstrip(" \t\r").startswith("\n"):
            raise PlacementError(_BOTH_CHANGED)
        if glued and before.text and token.text:
            raise PlacementError(_BOTH_CHANGED)
    return tokens
