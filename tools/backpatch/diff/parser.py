"""From the bytes of a patch file to a Patch."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

from .._util import digests
from ..errors import BackpatchError
from .decoding import dedent, unwrap
from .limits import PATCH_BYTES
from .lines import Cursor, shown
from .mail import Mail, split_mails
from .model import Commit, FilePatch, Message, Patch
from .names import decode_name
from .sections import read_section

_DIFFSTAT = rb"(?m)^---\r?\n(?: (?P<last>[^\n|]+)\|[^\n]*\n)+ (?P<count>\d{1,9}) files? changed"
_PREAMBLE = r"(?m)^(---|Index: .*|diff -.*|={20,})$"
_NOT_PATCHES = [
    (rb"\s*\Z", "is empty. Check the command that made it"),
    (rb"(?i)\s*<(!doctype|html|\?xml|head)", "is a web page. Download the raw .patch or .diff"),
    (rb'\s*[{\[]\s*["{]', "is JSON, perhaps a server's error. Download the raw .patch or .diff"),
    (rb"version \S+git-lfs", "is a Git LFS pointer. Run `git lfs pull`"),
    (rb"\s*\*\*\* Begin Patch", "is in the `*** Begin Patch` notation. Make it with `git diff`"),
    (rb"\d+(,\d+)?[acd]\r?\n", "is an ed script, which names no file. Make it with `diff -u`"),
    (rb"\{\\rtf|%PDF", "is a formatted document. Save the patch as plain text"),
]


def read_patch(path: Path) -> Patch:
    return parse_patch(read_patch_bytes(path), str(path))


def read_patch_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            return stream.read(PATCH_BYTES + 1)
    except OSError as error:
        raise BackpatchError(f"cannot read the patch {path}: {error.strerror}") from None


def parse_patch(data: bytes, name: str) -> Patch:
    """The patch in `data`, with its paths as written. `name` is for messages."""
    sha256 = digests.of_bytes(data)
    data, doubt = unwrap(data, name)
    commits: list[Commit] = []
    notes: list[str] = []
    expanded = 0
    for mail in split_mails(data, name):
        for as_found in (True, False):  # an indented diff counts only where there is no other
            text = mail.text if as_found else dedent(mail.text)
            cursor = Cursor(text, mail.name, mail.lines_above, expanded)
            commit = _commit(cursor, replace(mail, text=text, doubt=doubt or mail.doubt), notes)
            if commit.files or commits:
                break
        expanded = cursor.expanded
        if commit.files:  # a cover letter has none
            commits.append(commit)
    if not commits:
        raise BackpatchError(f"{name} {_what_it_is(data)}")
    return Patch(name, tuple(commits), tuple(notes), sha256)


def _commit(cursor: Cursor, mail: Mail, notes: list[str]) -> Commit:
    summary = re.search(_DIFFSTAT, mail.text) if mail.headers else None
    if summary:
        # All above is the commit message, even if it quotes a diff.
        cursor.index = mail.text.count(b"\n", 0, summary.start())
    files: list[FilePatch] = []
    prose_end = len(cursor.lines)
    while cursor.peek():
        start = cursor.index
        if file := read_section(cursor):
            files.append(replace(file, doubt=file.doubt or mail.doubt))
            prose_end = min(prose_end, start)
        elif cursor.index == start:
            if files:
                _refuse_cut_header(cursor)
            cursor.take()
    prose = b"".join(cursor.lines[:prose_end]).decode("utf-8", "replace").replace("\r\n", "\n")
    body = re.split(_PREAMBLE, prose, maxsplit=1)[0].strip("\n")
    message = replace(mail.headers or Message(), body=body)
    if summary and len(files) < (listed := int(summary["count"])):
        if _lacks_its_end(mail, summary, files):
            raise cursor.error(
                f"the patch is cut short: its summary lists {shown(summary['last'].strip())}, and "
                "its diff ends before that. If that was taken out on purpose, delete the summary"
            )
        notes.append(f"{mail.name}: its summary lists {listed} files, and its diff {len(files)}")
    return Commit(message, tuple(files))


def _lacks_its_end(mail: Mail, summary: re.Match[bytes], files: list[FilePatch]) -> bool:
    """Whether a mail has neither a signature nor the last file that its summary lists."""
    if re.search(rb"\n-- ?\r?\n[^\n]*\s*\Z", mail.text[-200:]):
        return False
    # The summary shortens long names from the left, and writes a move as {old => new}.
    name = re.split(r"[/}>]|\.\.\.", decode_name(summary["last"].strip()))[-1].strip(' "')
    return not any(file.path.endswith(name) for file in files)


def _refuse_cut_header(cursor: Cursor) -> None:
    line = cursor.peek()
    starts = (b"diff --git ", b"--- a/", b"+++ b/")
    if line.startswith(starts) or (not cursor.peek(1) and starts[0].startswith(line)):
        raise cursor.error("this header is cut short or damaged. Get the patch again")


def _what_it_is(data: bytes) -> str:
    for pattern, verdict in _NOT_PATCHES:
        if re.match(pattern, data):
            return verdict
    first = shown(data.lstrip().partition(b"\n")[0][:60])
    return f"holds no diff: it starts with `{first}`. Make it with `git diff` or `diff -u`"
