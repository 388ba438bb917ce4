"""One file's part of a patch: its headers, as each tool writes them, and then its hunks."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Literal

from .binary import has_id, read_binary
from .hunks import CONTEXT, NORMAL, UNIFIED, HunkReader
from .lines import Cursor, shown
from .model import FilePatch, Hunk
from .names import are_prefixed, decode_name, split_label, split_pair

_GIT_FIELD = re.compile(
    rb"(old mode|new mode|new file mode|deleted file mode|(?:rename|copy) (?:from|to)"
    rb"|(?:dis)?similarity index|index) (.*?)\r?\n"
)
# How `diff -N` and Subversion date a file that is not there.
_ABSENT = rb"1970-01-01|1969-12-31|Jan +0?1 .* 1970|Dec 31 .* 1969|\(nonexistent\)|\(revision 0\)"
_LITTER = rb"(__pycache__|\.git|\.backpatch|\.pc|\.pyc|\.orig|\.rej|\.swp|\.egg-info|~)\s*$"
_REFUSED = [
    (
        rb"diff --(cc|combined) |@@@ -",
        "this is a merge's combined diff, which cannot be applied. "
        "Make it with `git diff MERGE^ MERGE`",
    ),
    (
        rb"(Binary files?|Files) .* (differ|has changed)\s*$|Cannot display: file marked as a bin",
        "the patch says that a binary file differs, but holds no data for it. "
        "Make it with `git diff --binary`",
    ),
    (
        rb"Submodule \S+ [0-9a-f]+\.\.",
        "the patch changes a submodule. Take that part out, and patch the submodule's own files",
    ),
    (
        rb"Symbolic links .* differ|Added: svn:special",
        "the patch changes a symbolic link, and only regular files are patched. Take that part out",
    ),
    (
        rb"File .* is a .* while file .* is a ",
        "diff left out a path that changed its type. Make the patch with `git diff --no-index`",
    ),
    (
        rb"Only in .*: (?!.*%s)" % _LITTER,
        "diff left out a file that only one side has. Make the patch with `diff -ruN`, "
        "or delete this line if that file does not matter",
    ),
]
_ANY_REFUSED = re.compile(b"|".join(pattern for pattern, _ in _REFUSED))


def read_section(cursor: Cursor) -> FilePatch | None:
    """The file patch that starts at the cursor, or None if this line is prose."""
    line = cursor.peek()
    if line.startswith(b"diff --git "):
        return _git(cursor)
    if _at_labels(cursor):
        return _plain(cursor)
    if line.startswith((b"diff ", b"Index: ")) and NORMAL.match(cursor.peek(1)):
        return _normal(cursor)
    if line.startswith(b"Property changes on: "):
        return _properties(cursor)
    _refuse_known(cursor)
    headless_normal = NORMAL.match(line) and cursor.peek(1).startswith((b"<", b">"))
    headless_context = line.startswith(CONTEXT) and re.match(rb"\*\*\* \d", cursor.peek(1))
    if UNIFIED.match(line) or headless_normal or headless_context:
        raise cursor.error(
            "no header above this hunk names its file, or other text comes between them. "
            "Make the patch with `git diff` or `diff -u`"
        )
    return None


def _refuse_known(cursor: Cursor) -> None:
    line = cursor.peek()[:1000]
    # Only diff writes these. Beside git's headers they are a commit message's words.
    if cursor.from_git and line.startswith((b"Only in ", b"File ", b"Files ")):
        return
    if _ANY_REFUSED.match(line):
        problem = next(problem for pattern, problem in _REFUSED if re.match(pattern, line))
        raise cursor.error(f"`{shown(line)}`: {problem}")


def _at_labels(cursor: Cursor) -> bool:
    first, second = cursor.peek()[:4], cursor.peek(1)[:4]
    if (first, second) == (b"*** ", b"--- "):
        return cursor.peek(2).startswith(CONTEXT)
    return (first, second) == (b"--- ", b"+++ ")


def _with_hunks(cursor: Cursor, file: FilePatch, header: bytes) -> FilePatch:
    reader = HunkReader(cursor, crlf=header.endswith(b"\r\n"))
    hunks = reader.read()
    if reader.crlf and file.old_path is None and len(hunks) == 1:
        # Only its id can tell whether a new file had CRLF before the whole patch did.
        lines = tuple((tag, text.replace(b"\n", b"\r\n")) for tag, text in hunks[0].lines)
        if has_id(b"".join(text for _, text in lines), file.new_id):
            hunks = (Hunk(0, 0, lines),)
    return replace(file, hunks=hunks, doubt=reader.doubt)


def _labelled(cursor: Cursor, file: FilePatch) -> tuple[FilePatch, bytes, bytes]:
    """`file` with the names on the next two lines and the hunks below, and the two dates."""
    first, second = cursor.take(), cursor.take()
    (old, old_stamp), (new, new_stamp) = split_label(first[4:]), split_label(second[4:])
    if not (old or new) or "" in (old, new):
        raise cursor.error("this header names no file. Make the patch again", cursor.index - 1)
    prefixed = are_prefixed(old, new) if file.prefixed is None else file.prefixed
    file = replace(file, old_path=old, new_path=new, prefixed=prefixed)
    return _with_hunks(cursor, file, second), old_stamp, new_stamp


def _plain(cursor: Cursor) -> FilePatch | None:
    start = cursor.index
    file, old_stamp, new_stamp = _labelled(cursor, FilePatch(None, None))
    if not file.hunks:
        if cursor.peek(1).startswith(b"Property changes on: "):
            cursor.take()
            return _properties(cursor)
        raise cursor.error("no hunk follows this header: the patch is cut short or damaged", start)
    first = file.hunks[0]
    if len(file.hunks) == 1 and not first.old and first.old_start == 0 and file.new_path:
        if re.search(_ABSENT, old_stamp):
            return replace(file, old_path=None)
        return replace(file, may_create=file.old_path is not None)
    if not any(hunk.new for hunk in file.hunks) and file.old_path:
        return replace(file, new_path=None) if re.search(_ABSENT, new_stamp) else file
    return file


def _normal(cursor: Cursor) -> FilePatch:
    header = cursor.take()
    words = re.findall(rb'"(?:[^"\\]|\\.)*"|\S+', header)
    names = words[-2:] if header.startswith(b"diff ") else [header[7:].strip()] * 2
    old, new = decode_name(names[0]), decode_name(names[-1])
    file = _with_hunks(cursor, FilePatch(old, new, prefixed=are_prefixed(old, new)), header)
    first = file.hunks[0]
    if not first.new and first.old_start == 0 and re.search(rb" (-\w*N|--new-file)", header):
        raise cursor.error(
            "this notation does not say whether the file is deleted. Make it with `diff -ruN`",
            cursor.index - 1,
        )
    return replace(file, may_create=len(file.hunks) == 1 and not first.old and not first.old_start)


def _properties(cursor: Cursor) -> FilePatch | None:
    """Of Subversion's properties, only the run bit is part of a file."""
    path = decode_name(cursor.peek().partition(b": ")[2].strip())
    ahead = 1
    while (line := cursor.peek(ahead)) and not line.startswith((b"Index: ", b"Property ch")):
        if found := re.match(rb"(Added|Deleted): svn:executable", line):
            cursor.take()
            return FilePatch(path, path, executable=found[1] == b"Added")
        ahead += 1
    return None


def _git(cursor: Cursor) -> FilePatch:
    start, header = cursor.index, cursor.take()
    fields: dict[str, bytes] = {}
    while field := _GIT_FIELD.fullmatch(cursor.peek().removesuffix(b"\n") + b"\n"):
        fields[field[1].decode()] = field[2]
        cursor.take()
    index = re.match(rb"([0-9a-f]+)\.\.([0-9a-f]+) ?(\d*)", fields.get("index", b""))
    modes = {key: value.strip() for key, value in fields.items() if key.endswith("mode")}
    for mode in (*modes.values(), index[3] if index else b""):
        if mode and not re.fullmatch(rb"100[0-7]{3}", mode):
            kinds = {b"120000": "a symbolic link", b"160000": "a submodule"}
            raise cursor.error(
                f"`{shown(header)}` changes {kinds.get(mode, 'something with an unknown mode')}, "
                "and only regular files are patched. Take that part out",
                start,
            )
    old_mode = modes.get("old mode") or modes.get("deleted file mode")
    new_mode = modes.get("new mode") or modes.get("new file mode")
    move: Literal["rename", "copy"] | None
    move = "rename" if "rename from" in fields else "copy" if "copy from" in fields else None
    tails = [decode_name(fields.get(f"{move} {end}", b"")) for end in ("from", "to")]
    old, new = split_pair(header[len(b"diff --git ") :].rstrip(b"\r\n"), *tails) or (None, None)
    file = FilePatch(
        old,
        new,
        move=move,
        executable=bool(int(new_mode, 8) & 0o100) if new_mode else None,
        was_executable=bool(int(old_mode, 8) & 0o100) if old_mode else None,
        old_id=index[1].decode() if index else "",
        new_id=index[2].decode() if index else "",
        prefixed=old != tails[0] if move else are_prefixed(old, new),
        rewrite="dissimilarity index" in fields,
    )
    _refuse_known(cursor)
    labelled = _at_labels(cursor)
    if labelled:
        file = _labelled(cursor, file)[0]
    elif cursor.peek().startswith(b"GIT binary patch"):
        cursor.take()
        file = replace(file, binary=read_binary(cursor))
    if "new file mode" in fields:
        file = replace(file, old_path=None)
    elif "deleted file mode" in fields:
        file = replace(file, new_path=None)
    if not file.path or (move and not (all(tails) and file.old_path and file.new_path)):
        raise cursor.error("this header's file names are damaged. Make the patch again", start)
    # An empty new file has no hunk, but where the others have ids it has them too.
    cut = not (cursor.peek() or index or file.old_path) and any(
        line.startswith(b"index ") for line in cursor.lines
    )
    if not (file.hunks or file.binary) and (labelled or cut or _promises_contents(file, fields)):
        raise cursor.error("no hunk follows this header: the patch is cut short or damaged", start)
    return file


def _promises_contents(file: FilePatch, fields: dict[str, bytes]) -> bool:
    if file.new_path is None:
        return False
    if file.old_path is None:
        return not has_id(b"", file.new_id) if file.new_id else False
    if file.old_id != file.new_id or fields.get("similarity index", b"100%") != b"100%":
        return True
    return file.move is None and file.executable is None
