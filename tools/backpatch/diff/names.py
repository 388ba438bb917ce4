"""File names as patches spell them, and which of them may be written."""

from __future__ import annotations

import re

from ..tree import PATH_CHARACTERS

_ESCAPES = dict(zip(b'abtnvfr"\\', b'\a\b\t\n\v\f\r"\\'))
_QUOTED = rb'"(?:[^"\\]|\\.)*"'
# Where a tab has become spaces, the name ends at what looks like a date or a revision.
_STAMP = rb" (\d{4}-\d\d-\d\d[ T]\d\d:|\w{3} \w{3} [ \d]\d \d\d:|\((revision|working|nonex|date))"
PREFIXES = frozenset("abciow12")  # git's own, with diff.mnemonicPrefix


def decode_name(raw: bytes) -> str:
    if re.fullmatch(_QUOTED, raw):
        raw = re.sub(rb"\\([0-3][0-7]{2}|.)", _unescape, raw[1:-1])
    else:
        raw = raw.replace(b"\\", b"/")  # from Windows: git and diff quote a real backslash
    return re.sub("//+", "/", raw.decode("utf-8", "surrogateescape"))


def _unescape(match: re.Match[bytes]) -> bytes:
    code = match[1]
    return bytes([int(code, 8) if len(code) == 3 else _ESCAPES.get(code[0], code[0])])


def quote_name(name: str) -> bytes:
    """`name` as git writes it."""
    raw = name.encode("utf-8", "surrogateescape")
    letters = {byte: letter for letter, byte in _ESCAPES.items()}

    def escape(match: re.Match[bytes]) -> bytes:
        byte = match[0][0]
        return b"\\%c" % letters[byte] if byte in letters else b"\\%03o" % byte

    escaped = re.sub(rb'[^ -~]|["\\]', escape, raw)
    return raw if escaped == raw else b'"%s"' % escaped


def split_label(label: bytes) -> tuple[str | None, bytes]:
    """The name (None for /dev/null) and the date or revision on a `---` or `+++` line."""
    label = label.strip()
    if quoted := re.match(_QUOTED, label):
        end = quoted.end()
    elif stamp := re.search(rb"\t", label) or re.search(_STAMP, label):
        end = stamp.start()
    else:
        end = len(label)
    raw = label[:end] if label[end : end + 1] == b"\t" else label[:end].rstrip()
    name = decode_name(raw)
    return None if name in ("/dev/null", "nul", "NUL") else name, label[end:].strip()[:100]


def split_pair(text: bytes, old_tail: str = "", new_tail: str = "") -> tuple[str, str] | None:
    """The two names on a `diff --git` line, where spaces are not quoted.

    A move gives how each ends. Otherwise they are one path under two prefixes.
    """
    if len(text) > 8 * PATH_CHARACTERS or text.count(b" ") > 100:
        return None
    pairs = [
        (decode_name(text[: space.start()]), decode_name(text[space.end() :]))
        for space in re.finditer(b" ", text)
    ]
    if old_tail:
        return next((p for p in pairs if p[0].endswith(old_tail) and p[1].endswith(new_tail)), None)
    for depth in range(3):
        for old, new in pairs:
            if old.split("/", depth)[-1] == new.split("/", depth)[-1]:
                return old, new
    return pairs[0] if len(pairs) == 1 else None


def are_prefixed(old: str | None, new: str | None) -> bool | None:
    """Whether the first folder of each name only tells the old side from the new."""
    if not old or not new:
        return None
    (old_head, _, old_tail), (new_head, _, new_tail) = old.partition("/"), new.partition("/")
    if not old_tail or not new_tail or old_head == new_head:
        return False
    return old_tail == new_tail or PREFIXES.issuperset((old_head, new_head))
