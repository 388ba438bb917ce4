"""Putting a release into a range and taking it out, with the rest left as it was written."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from packaging.version import InvalidVersion, Version

from ..workspace import Range

_SPAN = re.compile(r"==([^,]+)|>=([^,]+),<=([^,]+)")


def pinned(version: Version) -> Range:
    return Range((f"=={version}",))


def as_value(releases: Range) -> str | list[str]:
    """The range as series.toml has it."""
    return releases.parts[0] if len(releases.parts) == 1 else list(releases.parts)


def united(
    first: Range, second: Range, locked: Collection[Version], taken: Iterable[Range] = ()
) -> Range:
    """Both ranges. Two spans join unless a locked release, or one of `taken`, lies between."""
    parts, others = dict.fromkeys((*first.parts, *second.parts)), list(taken)
    both = Range(tuple(parts))
    spans: list[tuple[Version, Version]] = []
    for low, high in sorted(filter(None, map(_bounds, parts))):
        if spans:
            joined = spans[-1][0], max(high, spans[-1][1])
            wide = Range((_span(*joined),))
            no_gap = all(version in both for version in locked if version in wide)
            if no_gap and not any(wide.shared_with(other) for other in others):
                spans[-1] = joined
                continue
        spans.append((low, high))
    return Range((*(part for part in parts if not _bounds(part)), *(_span(*s) for s in spans)))


def without(releases: Range, version: Version, locked: Collection[Version]) -> Range:
    parts = []
    for part in releases.parts:
        own, bounds = Range((part,)), _bounds(part)
        if version not in own:
            parts.append(part)
        elif bounds:
            inside = {*bounds, *(other for other in locked if other in own)}
            sides = [v for v in inside if v < version], [v for v in inside if v > version]
            parts += [_span(min(side), max(side)) for side in sides if side]
        else:
            parts.append(f"{part},!={version}".lstrip(","))
    return Range(tuple(parts))


def _bounds(part: str) -> tuple[Version, Version] | None:
    found = _SPAN.fullmatch(part.replace(" ", ""))
    try:
        return (Version(found[1] or found[2]), Version(found[1] or found[3])) if found else None
    except InvalidVersion:  # ==1.2.*
        return None


def _span(low: Version, high: Version) -> str:
    return f"=={low}" if low == high else f">={low},<={high}"
