"""Hunks in diff's three notations: unified, context and normal."""

from __future__ import annotations

import re

from .lines import Cursor, shown, with_lf
from .model import Hunk, LossyDecoding

_RANGE = rb"(\d{1,12})(?:,(\d{1,12}))?"
UNIFIED = re.compile(rb"@@ -%s \+%s @@" % (_RANGE, _RANGE))
NORMAL = re.compile(rb"%s([acd])%s\r?\n" % (_RANGE, _RANGE))
CONTEXT = b"***************"
_REMAKE = "Make the patch again with `git diff` or `diff -u`"
_BLANK = (b"\n", b"\r\n")

Line = tuple[str, bytes]


class HunkReader:
    """Reads one file's hunks. `crlf` says that saving the patch put a CR on every line."""

    def __init__(self, cursor: Cursor, crlf: bool) -> None:
        self.cursor = cursor
        self.crlf = crlf
        self.doubt: LossyDecoding | None = None

    def read(self) -> tuple[Hunk, ...]:
        cursor = self.cursor
        hunks: list[Hunk] = []
        while True:
            gap = 0
            while cursor.peek(gap) in _BLANK:
                gap += 1
            line = cursor.peek(gap)
            if line.startswith(b"@@"):
                read = self._unified
            elif line.startswith(CONTEXT):
                read = self._context
            elif NORMAL.match(line):
                read = self._normal
            else:
                return tuple(hunks)
            start = cursor.index = cursor.index + gap
            hunks.append(read())
            self._check(hunks[-1], start)

    def _check(self, hunk: Hunk, start: int) -> None:
        if all(tag == " " for tag, _ in hunk.lines):
            raise self._damaged(start, "this hunk changes nothing", start)
        if self.crlf and hunk.old == hunk.new:
            raise self.cursor.error(
                "this hunk changes only line endings, which were lost when the patch was saved "
                "with CRLF. Save it with `git diff --output=FILE`",
                start,
            )
        if any(not text.endswith(b"\n") for side in (hunk.old, hunk.new) for text in side[:-1]):
            raise self._damaged(start, "'No newline at end of file' is in mid-hunk", start)

    def _take(self, tag: str, width: int) -> Line:
        """The next line without its first `width` columns, heeding a `\\ No newline` below it."""
        cursor = self.cursor
        line = cursor.take()
        if not line.endswith(b"\n"):
            line = line.removesuffix(b"\r") + b"\n" if self.crlf else line + b"\n"
            reason = "it ends in mid-line, as if cut short. If that line is whole, add a newline"
            self.doubt = LossyDecoding(reason, needs_proof=tag == "+")
        # Editors strip the space from an empty line of context.
        text = line[min(width, len(line.rstrip(b"\r\n"))) :]
        if self.crlf:
            text = with_lf(text)
        if cursor.peek().startswith(b"\\ "):
            cursor.take()
            text = text[:-1]
        return tag, text

    def _unified(self) -> Hunk:
        cursor, start = self.cursor, self.cursor.index
        header = UNIFIED.match(cursor.peek())
        if not header:
            raise cursor.error(f"`{shown(cursor.peek())}` lacks line numbers. {_REMAKE}")
        heading = cursor.take()[header.end() :].decode(errors="replace").strip()
        old, new = int(header[2] or 1), int(header[4] or 1)
        starts = max(int(header[1]) - bool(old), 0), max(int(header[3]) - bool(new), 0)
        lines: list[Line] = []
        while old or new:
            line = cursor.peek()
            if not line and old == new <= 3 and any(tag != " " for tag, _ in lines):
                # Editors also strip empty lines from the end. The file must still have them.
                lines += [(" ", b"\n")] * old
                self.doubt = LossyDecoding("its last hunk is cut short. Get the patch again")
                break
            if not line:
                raise self._damaged(start, "the patch is cut short in this hunk", start)
            bare = line in _BLANK or line.startswith(b"\t")
            tag = " " if bare else chr(line[0])
            if tag not in " +-":
                raise self._damaged(
                    start,
                    f"`{shown(line)}` is inside a hunk but starts with none of ' ', '+' and '-': "
                    "a line was wrapped or lost, or the hunk's line counts are wrong",
                )
            old, new = old - (tag != "+"), new - (tag != "-")
            if old < 0 or new < 0:
                raise self._damaged(start, "this hunk's line counts do not fit its lines", start)
            lines.append(self._take(tag, 0 if bare else 1))
        if self._changes_follow():
            raise self._damaged(start, "this hunk has more lines than its line counts say", start)
        return Hunk(*starts, tuple(lines), heading)

    def _changes_follow(self) -> bool:
        """Whether added or removed lines come next, which would be dropped as prose."""
        peek, ahead = self.cursor.peek, 0
        while peek(ahead) in _BLANK or peek(ahead).startswith(b" "):
            ahead += 1
        line = peek(ahead)
        header = line.startswith(b"--- ") and peek(ahead + 1).startswith(b"+++ ")
        rule_or_signature = re.fullmatch(rb"--+\s*", line)
        return line.startswith((b"+", b"-")) and not header and not rule_or_signature

    def _context(self) -> Hunk:
        cursor, start = self.cursor, self.cursor.index
        cursor.take()
        old_range, old = self._context_side(rb"\*\*\* %s \*\*\*\*", "-", start)
        new_range, new = self._context_side(rb"--- %s ----", "+", start)
        if not new and any(line[:1] == b"!" for line in cursor.lines[start : cursor.index]):
            raise self._damaged(start, "the patch is cut short in this hunk", start)
        # A side with no changes of its own is left out.
        old = old or [line for line in new if line[0] == " "]
        new = new or [line for line in old if line[0] == " "]
        lines, at = [], 0
        for line in old:
            if line[0] == " ":
                while at < len(new) and new[at][0] == "+":
                    lines.append(new[at])
                    at += 1
                at += 1
            lines.append(line)
        starts = max(old_range[0] - bool(old), 0), max(new_range[0] - bool(new), 0)
        hunk = Hunk(*starts, (*lines, *new[at:]))
        counted = all(
            len(side) == last - first + 1 or (not side and first == last)
            for side, (first, last) in ((old, old_range), (new, new_range))
        )
        if not counted or hunk.new != [text for _, text in new]:
            raise self._damaged(start, "this hunk is cut short, or its two halves disagree", start)
        return hunk

    def _context_side(
        self, pattern: bytes, change: str, start: int
    ) -> tuple[tuple[int, int], list[Line]]:
        cursor = self.cursor
        header = re.match(pattern % _RANGE, cursor.take())
        if not header:
            raise self._damaged(start, "this hunk is cut short or damaged", start)
        first, last = int(header[1]), int(header[2] or header[1])
        marks = {b"  ": " ", b"!": change, change.encode(): change}
        lines: list[Line] = []
        while len(lines) <= last - first:
            line = cursor.peek()
            mark = line[:2].rstrip() or b"  "
            if not line or mark not in marks or (not lines and self._side_is_absent()):
                break
            lines.append(self._take(marks[mark], 2))
        return (first, last), lines

    def _side_is_absent(self) -> bool:
        """Whether the blank lines that come next are a gap, rather than stripped context."""
        ahead = 0
        while self.cursor.peek(ahead) in _BLANK:
            ahead += 1
        return self.cursor.peek(ahead)[:2].rstrip(b"\r\n") not in (b"  ", b"! ", b"+ ", b"- ")

    def _normal(self) -> Hunk:
        cursor, start = self.cursor, self.cursor.index
        header = NORMAL.match(cursor.take())
        assert header
        starts, lines = [], []
        for tag, mark, absent_in, group in ("-", b"<", b"a", 1), ("+", b">", b"d", 4):
            first, last = header[group], header[group + 1]
            count = 0 if header[3] == absent_in else int(last or first) - int(first) + 1
            starts.append(max(int(first) - bool(count), 0))
            if tag == "+" and header[3] == b"c" and cursor.peek().rstrip() == b"---":
                cursor.take()
            for _ in range(count):
                if not cursor.peek().startswith(mark):
                    raise self._damaged(start, "this hunk is cut short or damaged", start)
                lines.append(self._take(tag, 2))
        if cursor.peek().startswith((b"< ", b"> ")):
            raise self._damaged(start, "this hunk has more lines than its line counts say", start)
        return Hunk(starts[0], starts[1], tuple(lines))

    def _damaged(self, start: int, problem: str, index: int | None = None) -> Exception:
        nearby = b"".join(self.cursor.lines[start : self.cursor.index + 20])
        if re.search(rb"(?m)\[-.{1,200}-\]|\{\+.{1,200}\+\}|^~$", nearby):
            return self.cursor.error(
                "this is a word diff, which is only for reading. Make it without --word-diff", start
            )
        return self.cursor.error(f"{problem}. {_REMAKE}", index)
