"""From a checkout's commits and work tree to one set of changes for each fix."""

from __future__ import annotations

import re
from dataclasses import replace

from ..diff import Message
from ..errors import BackpatchError, Finding
from ..merge import merge
from ..targets.branches.commit_tree import CommitTree
from ..tree import Changes, File, Overlay, Tree, net_changes
from .checkout import Checkout, CheckoutState, Entry

_FIXUP = re.compile(r"^(fixup! )+")
_MARKER = re.compile(rb"(?m)^(<{7}|>{7})( .*)?\r?$")


def read_history(
    checkout: Checkout, state: CheckoutState, into: str | None, new_files: Changes | None = None
) -> list[Entry]:
    """One entry for each fix, with `fixup!` commits and uncommitted edits folded in.

    `into` is the fix that uncommitted edits and `new_files` belong to, which may be a new one.
    With neither, it names the one new commit.
    """
    checkout.require_settled()
    bottom = CommitTree(checkout, state.bottom)
    commits, uncommitted = list(checkout.entries(state)), checkout.uncommitted()
    has_one_new_commit = len(checkout.commits_between(state.head, "HEAD")) == 1
    if new_files and has_one_new_commit and not (uncommitted or into or checkout.picked):
        # `git add -A` passes over what .gitignore matches.
        commits[-1] = replace(commits[-1], changes={**commits[-1].changes, **new_files})
    entries: list[Entry] = []
    for entry in commits:
        at = _amended(entries, entry)
        if at is None:
            entries.append(entry)
        else:
            entries = _folded(bottom, entries, at, entry.changes)
    edits = net_changes(_top(bottom, entries), {**uncommitted, **(new_files or {})})
    picked = checkout.picked
    for path in checkout.unmerged():
        # Some conflicts have no markers, so an untouched file has not been looked at.
        edited = _top(bottom, entries, edits).read(path)
        if not picked or edited == CommitTree(checkout, picked).read(path):
            raise _unresolved(checkout, path)
    if picked:
        entries.append(Entry(*checkout.message(picked), edits))
    elif edits:
        entries = _with_edits(bottom, entries, edits, into)
    elif into and all(entry.fix_id != into for entry in entries):
        entries = _with_name(entries, into)
    for entry in entries:
        for path, file in entry.changes.items():
            if _markers(file) > _markers(bottom.read(path)):
                raise _unresolved(checkout, path)
    return entries


def _with_name(entries: list[Entry], fix_id: str) -> list[Entry]:
    if sum(entry.fix_id is None for entry in entries) > 1:
        raise BackpatchError(
            f"Several commits are new, so --fix {fix_id} could mean any of them. To name each, end "
            "its message with a line `Backpatch-Fix: ID`."
        )
    return [replace(entry, fix_id=entry.fix_id or fix_id) for entry in entries]


def _amended(entries: list[Entry], entry: Entry) -> int | None:
    """The position of the commit that `entry` is meant to be squashed into."""
    if entry.message.subject.startswith(("squash! ", "amend! ")):
        raise BackpatchError(
            f"'{entry.message.subject}' changes a message too. Run `git rebase -i --autosquash "
            "stock`, and save again."
        )
    subject = _FIXUP.sub("", entry.message.subject)
    is_fixup = subject != entry.message.subject
    for at, earlier in enumerate(entries):
        same_fix = entry.fix_id is not None and entry.fix_id == earlier.fix_id
        if same_fix or (is_fixup and subject in (earlier.message.subject, earlier.fix_id)):
            return at
    if is_fixup:
        raise BackpatchError(f"'{entry.message.subject}' names no earlier commit. Reword it.")
    return None


def _with_edits(
    bottom: Tree, entries: list[Entry], edits: Changes, into: str | None
) -> list[Entry]:
    if into and all(entry.fix_id != into for entry in entries):
        return [*entries, Entry(into, Message(), edits)]
    if into:
        owners = [at for at, entry in enumerate(entries) if entry.fix_id == into]
    else:
        owners = [at for at, entry in enumerate(entries) if edits.keys() & entry.changes.keys()]
    only_adds = all(_top(bottom, entries).read(path) is None for path in edits)
    if only_adds and len(entries) == 1:
        owners = [0]
    if len(owners) != 1:
        raise BackpatchError(
            f"It is not clear which fix the edits to {', '.join(edits)} belong to. Name it, or a "
            "new one, with --fix ID. Or commit them: `git commit --fixup` amends a fix."
        )
    return _folded(bottom, entries, owners[0], edits)


def _folded(bottom: Tree, entries: list[Entry], at: int, edits: Changes) -> list[Entry]:
    """`entries` with `edits`, made on top of them all, moved down into the one at `at`."""
    top, folded = _top(bottom, entries), entries[:at]
    for count, entry in enumerate(entries[at:], at + 1):
        old, new = _top(bottom, entries[:count]), edits
        if any(old.read(path) != top.read(path) for path in edits):
            result = merge(top, edits, old, cautious=False)
            if not result.clean:
                raise Finding(
                    f"The edits to {result.conflicts[0].path} cannot be moved into "
                    f"'{entries[at].message.subject}', as a later fix changes the same lines. "
                    "Make them in that commit, with `git rebase -i stock`."
                )
            new = result.changes
        after = Overlay(old, new)
        paths = {*entry.changes, *(path for each in folded[at:] for path in each.changes), *new}
        changes = net_changes(_top(bottom, folded), {path: after.read(path) for path in paths})
        folded.append(replace(entry, changes=changes))
    return folded


def _top(bottom: Tree, entries: list[Entry], edits: Changes | None = None) -> Tree:
    changes = {path: file for entry in entries for path, file in entry.changes.items()}
    return Overlay(bottom, {**changes, **(edits or {})})


def _markers(file: File | None) -> int:
    return len(_MARKER.findall(file.data)) if file else 0


def _unresolved(checkout: Checkout, path: str) -> Finding:
    return Finding(
        f"{checkout.folder / path} still has a conflict, so nothing was saved. Resolve it and "
        "`git add` it, or leave the fix out with `git cherry-pick --skip`."
    )
