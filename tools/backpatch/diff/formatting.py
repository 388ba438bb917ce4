"""Write changes as `git format-patch` does, with the same bytes for the same input."""

from __future__ import annotations

from collections.abc import Iterator

from ..tree import Changes, File, Tree, net_changes
from .binary import blob_id, format_literal
from .lines import split_lines
from .model import Message
from .names import quote_name

_AUTHOR = "backpatch maintainers <maintainers@backpatch.invalid>"
_DATE = "Thu, 1 Jan 1970 00:00:00 +0000"
_NO_ID = "0" * 40


def format_patch(message: Message, tree: Tree, changes: Changes) -> bytes:
    """One mail that takes `tree` through `changes`. A rename is a deletion and a creation."""
    files = net_changes(tree, changes).items()
    diffs = (line for path, new in files for line in _file(path, tree.read(path), new))
    return _mail(message).encode("utf-8", "replace") + b"".join(diffs)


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


def _file(path: str, old: File | None, new: File | None) -> Iterator[bytes]:
    names = quote_name(f"a/{path}"), quote_name(f"b/{path}")
    yield b"diff --git %s %s\n" % names
    same_mode = b""
    if old and new and old.executable == new.executable:
        same_mode = b" " + old.git_mode
    elif old and new:
        yield b"old mode %s\nnew mode %s\n" % (old.git_mode, new.git_mode)
        if old.data == new.data:
            return
    elif new:
        yield b"new file mode %s\n" % new.git_mode
    elif old:
        yield b"deleted file mode %s\n" % old.git_mode
    before, after = (file.data if file else b"" for file in (old, new))
    binary = b"\0" in before or b"\0" in after
    ids = ((blob_id(f.data) if f else _NO_ID)[: 40 if binary else 12] for f in (old, new))
    yield b"index %s%s\n" % ("..".join(ids).encode(), same_mode)
    if binary:
        yield b"GIT binary patch\n" + format_literal(after) + format_literal(before)
    elif before != after:
        tab = b"\t" * (" " in path)
        yield b"--- %s\n" % (names[0] + tab if old else b"/dev/null")
        yield b"+++ %s\n" % (names[1] + tab if new else b"/dev/null")
        yield from _hunks(split_lines(before), split_lines(after))


def _hunks(old: list[bytes], new: list[bytes]) -> Iterator[bytes]:
    from difflib import SequenceMatcher

    # Ignoring very common lines keeps long files quick, at the price of a looser diff.
    matcher = SequenceMatcher(None, old, new, autojunk=len(new) > 10_000)
    for group in matcher.get_grouped_opcodes(3):
        first, last = group[0], group[-1]
        yield b"@@ -%s +%s @@\n" % (_range(first[1], last[2]), _range(first[3], last[4]))
        for kind, old_start, old_end, new_start, new_end in group:
            yield from _tagged(b" " if kind == "equal" else b"-", old[old_start:old_end])
            if kind != "equal":
                yield from _tagged(b"+", new[new_start:new_end])


def _range(start: int, end: int) -> bytes:
    count = end - start
    return b"%d" % end if count == 1 else b"%d,%d" % (start + bool(count), count)


def _tagged(tag: bytes, lines: list[bytes]) -> Iterator[bytes]:
    for line in lines:
        yield tag + line + (b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n")
