"""Commits that depend only on their inputs, and that show whether anyone has rewritten them."""

from __future__ import annotations

import re
from datetime import timezone
from email.utils import parsedate_to_datetime

from ..._util import digests
from ...diff import Message
from ...tree import Changes
from .commit_tree import CommitTree
from .repository import Repository

COMMITTER = "backpatch <backpatch@backpatch.invalid>"
FIX_TRAILER = "Backpatch-Fix"
_SEAL = b"Backpatch-Seal: "
_TRAILER = re.compile(r"[\w-]+: \S.*|\(cherry picked from commit \w+\)")


def add_commit(repository: Repository, parent: str, changes: Changes, message: Message) -> str:
    """The id of a commit of `changes` on `parent`. It is added, not saved.

    No clock, identity, hook or signing key comes into it, so every machine gets the same id.
    """
    tree = CommitTree(repository, parent).changed(changes)
    stamp = re.search(rb"^committer .*> (\d+) ", repository.read(parent), re.MULTILINE)
    parent_time = int(stamp[1]) if stamp else 0
    written, zone = _when(message.date) or (parent_time, "+0000")
    unsealed = (
        f"tree {tree}\nparent {parent}\n"
        f"author {_identity(message.author)} {written} {zone}\n"
        # Git's history walks expect a commit to be no older than its parent.
        f"committer {COMMITTER} {max(written, parent_time)} +0000\n\n"
        f"{_text(message)}"
    ).encode(errors="surrogateescape")
    return repository.add("commit", _sealed(unsealed))


def is_sealed(repository: Repository, commit: str) -> bool:
    """Whether backpatch made this very commit. Amending, rebasing or signing it breaks the seal."""
    data = repository.read(commit)
    return data == _sealed(data.rpartition(_SEAL)[0])


def with_trailers(body: str, trailers: list[str]) -> str:
    """`body` ending in a paragraph of trailers, which is where git looks for them."""
    body = body.strip("\n")
    return body + _gap(body) + "\n".join(trailers) if trailers else body


def _gap(body: str) -> str:
    if not body:
        return ""
    last_paragraph = body.rpartition("\n\n")[2].split("\n")
    return "\n" if all(map(_TRAILER.fullmatch, last_paragraph)) else "\n\n"


def _sealed(unsealed: bytes) -> bytes:
    return unsealed + _SEAL + digests.of_bytes(unsealed)[:16].encode() + b"\n"


def _text(message: Message) -> str:
    """The message, up to the line on which the seal goes."""
    return f"{message.subject}\n\n{with_trailers(message.body, [''])}".replace("\0", "")


def _identity(author: str) -> str:
    found = re.fullmatch(r"\s*([^<>\n\0]*?)\s*<([^<>\n\0]+)>\s*", author)
    return f"{found[1] or found[2]} <{found[2]}>" if found else COMMITTER


def _when(date: str) -> tuple[int, str] | None:
    try:
        moment = parsedate_to_datetime(date)
    except (TypeError, ValueError):
        return None
    if moment.tzinfo is None:  # "-0000", which would be read in this machine's zone
        moment = moment.replace(tzinfo=timezone.utc)
    return max(int(moment.timestamp()), 0), f"{moment:%z}"
