"""Recording which releases have a fix upstream."""

from __future__ import annotations

from collections.abc import Callable

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from ..workspace import Range
from . import range_edits
from .draft import SeriesDraft
from .stack import has_bug

_VERIFY = "verify-upstream"


def start_at(
    draft: SeriesDraft,
    fix_id: str,
    version: Version,
    takes_patch: Callable[[Version], bool] | None = None,
) -> None:
    """Record that a release has the fix, and so do later ones, up to one that may lack it.

    Give `takes_patch` if the patch's own lines were found. Later releases are then checked for the
    lines that it replaces, by every command.
    """
    fix, start = draft.series.fix(fix_id), Version(version.public)
    if version in fix.upstream:
        if not takes_patch and fix.verify_upstream:
            draft.set_in_fix(fix_id, _VERIFY, None)
        return
    verify = bool(takes_patch) and (fix.verify_upstream or not fix.upstream.parts)
    later = [v for v in draft.lock if Version(v.public) > start and has_bug(fix, v)]
    ends = [next(filter(takes_patch if verify else None, later), None)]
    # 4.2.16 may have a fix that 5.0, which came out before it, lacks.
    if start.micro:
        ends.append(Version(f"{start.epoch}!{start.major}.{start.minor + 1}"))
    end = min(filter(None, ends), default=None)
    patched = [*filter(fix.variant, draft.lock), *(each.base for each in fix.variants if each.base)]
    others = [other for other in patched if other.public != version.public]
    if others and start < min(others):
        part = f"=={start}"  # it may be older than the bug, which the next release brings in
    elif fix.upstream.is_open_ended and not verify:
        part = f"=={start}"  # someone has said where the range starts
    else:
        part = f">={start},<{end.public}" if end else f">={start}"
    _store(draft, fix_id, range_edits.joined(Range((*fix.upstream.parts, part))))
    # Where upstream has a fix of its own, the patch may still apply.
    draft.set_in_fix(fix_id, _VERIFY, verify or None)


def declare(draft: SeriesDraft, fix_id: str, releases: SpecifierSet) -> None:
    """Record a person's word that these releases have the fix, locked or not."""
    known = draft.series.fix(fix_id).upstream
    part = ",".join(sorted(map(str, releases), key=lambda text: text[0] != ">"))
    _store(draft, fix_id, range_edits.joined(Range((*known.parts, part))))
    draft.set_in_fix(fix_id, _VERIFY, None)


def end_at(draft: SeriesDraft, fix_id: str, version: Version) -> None:
    """A release lacks the fix after all. Later ones must show it for themselves."""
    parts = []
    for part in draft.series.fix(fix_id).upstream.parts:
        if version in Range((part,)):
            kept = [str(each) for each in SpecifierSet(part) if each.operator not in ("<", "<=")]
            part = ",".join([*sorted(kept), f"<{version.public}"])
        if Range((part,)).shared_with(Range((part,))):
            parts.append(part)
    _store(draft, fix_id, Range(tuple(parts)))


def _store(draft: SeriesDraft, fix_id: str, upstream: Range) -> None:
    draft.set_in_fix(fix_id, "upstream", upstream if upstream.parts else None)
