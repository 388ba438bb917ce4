"""Write changes as `git format-patch` does, with the same bytes for the same input."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from ..tree import Changes, File, Tree, net_changes
from .binary import blob_id, format_literal
from .matching import Text
from .model import BinaryHunk, Commit, FilePatch, Hunk, Message
from .names import quote_name
from .scopes import headed

USUAL_CONTEXT = 3
_AUTHOR = "backpatch maintainers <maintainers@backpatch.invalid>"
_DATE = "Thu, 1 Jan 1970 00:00:00 +0000"
_NO_ID = "0" * 40
_MOST_TWINS, _MOST_CONTEXT = 20, 100  # a table may repeat one line for thousands


def format_patch(
    message: Message, tree: Tree, changes: Changes, context: int = USUAL_CONTEXT
) -> bytes:
    """One mail that takes `tree` through `changes`. A rename is a deletion and a creation."""
    files = net_changes(tree, changes).items()
    diffs = (difference(path, tree.read(path), new, context) for path, new in files)
    return format_commit(Commit(message, tuple(diffs)))


def format_commit(commit: Commit) -> bytes:
    mail = _mail(commit.message).encode("utf-8", "replace")
    return mail + b"".join(map(format_file_patch, commit.files))


def _mail(message: Message) -> str:
    name, bracket, address = (message.author or _AUTHOR).partition(" <")
    if name.isascii() and any(special in name for special in '()<>@,;:\\".[]'):
        name = '"{}"'.format(name.replace("\\", "\\\\").replace('"', '\\"'))
    lines = [
        f"From {_NO_ID} Mon Sep 17 00:00:00 2001",
        f"From: {_header(name)}{bracket}{address}",
        f"Date: {message.date or _DATE}",
        f"Subject: [PATCH] {_header(' '.join(message.subject.split()))}",
    ]
    if not message.body.isascii():
        lines += [
            "MIME-Version: 1.0",
            "Content-Type: text/plain; charset=UTF-8",
            "Content-Transfer-Encoding: 8bit",
        ]
    body = message.body.strip("\n").split("\n") if message.body.strip() else []
    # Unindented, git would take these lines for the start of the diff.
    starts = ("---", "diff -", "Index: ", "@@ -")
    lines += ["", *(f" {line}" if line.startswith(starts) else line for line in body), "---", ""]
    return "\n".join(lines) + "\n"


def _header(text: str) -> str:
    if text.isascii():
        return text
    from email.header import Header

    return Header(text, "utf-8").encode()


def format_file_patch(file: FilePatch) -> bytes:
    """One file's part of a patch, in git's notation."""
    return b"".join(_section(file))


def diff_lines(
    old: Sequence[bytes], new: Sequence[bytes], context: int = USUAL_CONTEXT
) -> tuple[Hunk, ...]:
    from difflib import SequenceMatcher

    # Ignoring very common lines keeps long files quick, at the price of a looser diff.
    matcher = SequenceMatcher(None, old, new, autojunk=len(new) > 10_000)
    hunks = []
    for group in matcher.get_grouped_opcodes(context):
        lines = []
        for kind, old_start, old_end, new_start, new_end in group:
            lines += [(" " if kind == "equal" else "-", line) for line in old[old_start:old_end]]
            if kind != "equal":
                lines += [("+", line) for line in new[new_start:new_end]]
        hunks.append(Hunk(group[0][1], group[0][3], tuple(lines)))
    return tuple(hunks)


def difference(
    path: str, old: File | None, new: File | None, context: int = USUAL_CONTEXT
) -> FilePatch:
    file = FilePatch(
        path if old else None,
        path if new else None,
        executable=new.executable if new else None,
        was_executable=old.executable if old else None,
    )
    if old and new and old.data == new.data:
        return file
    before, after = (each.data if each else b"" for each in (old, new))
    old_id, new_id = (blob_id(each.data) if each else _NO_ID for each in (old, new))
    if b"\0" in before or b"\0" in after:
        binary = BinaryHunk(False, after), BinaryHunk(False, before)
        return replace(file, binary=binary, old_id=old_id, new_id=new_id)
    texts = Text.of(before), Text.of(after)
    hunks = _headed_hunks(*texts, context)
    if more := _context_past_twins(hunks, texts[0]):
        hunks = _headed_hunks(*texts, context + more)
    return replace(file, hunks=hunks, old_id=old_id[:12], new_id=new_id[:12])


def _headed_hunks(old: Text, new: Text, context: int) -> tuple[Hunk, ...]:
    hunks = diff_lines(old.lines, new.lines, context)
    return tuple(headed(hunk, old.outline, new.outline) for hunk in hunks)


def _context_past_twins(hunks: Sequence[Hunk], old: Text) -> int:
    """How many more lines above tell each hunk from the look-alikes that its heading does not.

    Those are in an overload, say, or another branch, and have the hunk's old lines or its result.
    """
    more, own = 0, {hunk.old_start for hunk in hunks}
    for hunk in (hunk for hunk in hunks if any(hunk.margins)):
        places = chain(old.find(hunk.old), old.find(hunk.new))
        twins = (at for at in places if at not in own and old.admits(hunk, at))
        for at in islice(twins, _MOST_TWINS):
            steps = range(1, min(at, hunk.old_start, _MOST_CONTEXT) + 1)
            differing = (n for n in steps if old.lines[at - n] != old.lines[hunk.old_start - n])
            more = max(more, next(differing, len(steps) + 1))
    return more


def _section(file: FilePatch) -> Iterator[bytes]:
    old, new = quote_name(f"a/{file.old_path or file.path}"), quote_name(f"b/{file.path}")
    yield b"diff --git %s %s\n" % (old, new)
    old_mode, new_mode = (
        File(b"", bool(bit)).git_mode for bit in (file.was_executable, file.executable)
    )
    same_mode = b""
    if file.old_path is None:
        yield b"new file mode %s\n" % new_mode
    elif file.new_path is None:
        yield b"deleted file mode %s\n" % old_mode
    elif old_mode != new_mode:
        yield b"old mode %s\nnew mode %s\n" % (old_mode, new_mode)
    elif file.executable is not None:
        same_mode = b" " + old_mode
    if file.move and file.old_path and file.new_path:
        yield b"%s from %s\n" % (file.move.encode(), quote_name(file.old_path))
        yield b"%s to %s\n" % (file.move.encode(), quote_name(file.new_path))
    if file.old_id:
        yield f"index {file.old_id}..{file.new_id}".encode() + same_mode + b"\n"
    if file.binary:
        yield b"GIT binary patch\n"
        yield from (format_literal(side.data) for side in file.binary)
    elif file.hunks:
        tab = b"\t" if " " in file.path else b""
        yield b"--- %s\n" % (old + tab if file.old_path else b"/dev/null")
        yield b"+++ %s\n" % (new + tab if file.new_path else b"/dev/null")
        for hunk in file.hunks:
            yield from _hunk(hunk)


def _hunk(hunk: Hunk) -> Iterator[bytes]:
    old, new = _range(hunk.old_start, len(hunk.old)), _range(hunk.new_start, len(hunk.new))
    yield (b"@@ -%s +%s @@ %s" % (old, new, hunk.heading.encode())).rstrip() + b"\n"
    for tag, line in hunk.lines:
        yield tag.encode() + line
        if not line.endswith(b"\n"):
            yield b"\n\\ No newline at end of file\n"


def _range(lines_above: int, count: int) -> bytes:
    first = lines_above + 1 if count else lines_above
    return b"%d" % first if count == 1 else b"%d,%d" % (first, count)
