"""Putting a release into a range and taking it out, with the rest left as it was written."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from itertools import groupby

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from ..workspace import Range

_SPAN = re.compile(r"==([^,+]+)|>=([^,]+),<=([^,]+)")
_OPPOSITE = {"<": ">=", ">=": "<", ">": "<=", "<=": ">", "==": "!=", "!=": "=="}
_HALF_OPEN = re.compile(r">=([^,]+)(?:,<([^,=]+))?")


def pinned(version: Version) -> Range:
    return Range((f"=={version.public}",))


def is_pin(releases: SpecifierSet) -> bool:
    """Whether it names one release."""
    return any(each.operator == "==" and "*" not in each.version for each in releases)


def builds_beside(version: Version, locked: Iterable[Version]) -> list[Version]:
    """The release's other builds, such as 1.0 and 1.0+cpu for 1.0+cu129."""
    return [other for other in locked if other != version and other.public == version.public]


def in_words(versions: Collection[Version], locked: Iterable[Version]) -> str:
    """For a person. Three or more locked releases in a row read "1.0 to 1.4"."""
    runs = groupby(sorted(locked), lambda version: version in versions)
    names = (list(map(str, run)) for is_chosen, run in runs if is_chosen)
    return ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(run) for run in names)


def joined(releases: Range) -> Range:
    """The same releases, with parts such as ">=1,<2" and ">=2" made one."""
    spans: list[tuple[Version, Version | None]] = []
    found = {part: _HALF_OPEN.fullmatch(part.replace(" ", "")) for part in releases.parts}
    for match in sorted(filter(None, found.values()), key=lambda match: Version(match[1])):
        low, high = Version(match[1]), Version(match[2]) if match[2] else None
        if spans and (spans[-1][1] is None or low <= spans[-1][1]):
            low, earlier = spans.pop()
            high = max(high, earlier) if high and earlier else None
        spans.append((low, high))
    texts = [f">={low},<{high}" if high else f">={low}" for low, high in spans]
    return Range((*texts, *(part for part, match in found.items() if not match)))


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
    parts, public = [], Version(version.public)
    for part in releases.parts:
        own, bounds = Range((part,)), _bounds(part)
        if version not in own:
            parts.append(part)
            continue
        staying = [other for other in builds_beside(version, locked) if other in own]
        if version.local and staying:
            parts.append(f"{part},!={version}".lstrip(","))
            continue
        if bounds:
            inside = {*bounds, *(Version(other.public) for other in locked if other in own)}
            sides = [v for v in inside if v < public], [v for v in inside if v > public]
            parts += [_span(min(side), max(side)) for side in sides if side]
        elif not part.startswith("==") or "*" in part:
            parts.append(f"{part},!={public}".lstrip(","))
        parts += [f"=={other}" for other in staying]
    return Range(tuple(parts))


def all_but(releases: Range, version: Version, locked: Collection[Version]) -> Range:
    """Unlike `without`, it keeps the unlocked releases on either side."""
    others = (v for v in builds_beside(version, locked) if v in releases and not version.local)
    parts = [
        f"{part},!={version}".lstrip(",") if version in Range((part,)).with_candidates else part
        for part in releases.parts
        if part != f"=={version}"
    ]
    return Range((*parts, *(f"=={other}" for other in others)))


def outside(releases: Range, excluded: SpecifierSet) -> Range | None:
    """What of `releases` is not in `excluded`. None if specifiers cannot say that."""
    if not all(each.operator in _OPPOSITE for each in excluded):
        return None
    limits = sorted(_OPPOSITE[each.operator] + each.version for each in excluded)
    parts = (f"{part},{limit}".lstrip(",") for part in releases.parts for limit in limits)
    return Range(tuple(part for part in parts if Range((part,)).shared_with(releases)))


def _bounds(part: str) -> tuple[Version, Version] | None:
    found = _SPAN.fullmatch(part.replace(" ", ""))
    try:
        return (Version(found[1] or found[2]), Version(found[1] or found[3])) if found else None
    except InvalidVersion:  # ==1.2.*
        return None


def _span(low: Version, high: Version) -> str:
    return f"=={low}" if low == high else f">={low},<={high}"
