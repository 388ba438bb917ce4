"""The words for one fix on one copy of a release, which every command shares."""

from __future__ import annotations

from .._util.words import Word


class FixState(Word):
    APPLIES = "applies"
    CONFLICT = "conflict"
    BLOCKED = "blocked"
    NO_PATCH = "no patch"
    PARTIAL = "partial"
    UPSTREAM = "upstream"
    UNAFFECTED = "unaffected"
    UNKNOWN = "unknown"
    # An audit also knows whether the copy is as it was published.
    PATCHED = "patched"
    MISSING = "missing"
    MODIFIED = "modified"

    @property
    def is_finding(self) -> bool:
        """Whether the release needs the fix, and it cannot go in."""
        return self in (FixState.CONFLICT, FixState.BLOCKED, FixState.NO_PATCH)

    @property
    def passes(self) -> bool:
        """Whether the copy is free of the bug."""
        return self in (FixState.PATCHED, FixState.UPSTREAM, FixState.UNAFFECTED)
