"""Finding the bundles that a fix imports or includes, without which its wheel would break."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from packaging.version import Version

from ..workspace.bundles import bundle_files
from .draft import SeriesDraft
from .stack import StackedFix


def note_bundles(draft: SeriesDraft, fix_id: str, version: Version, layer: StackedFix) -> list[str]:
    """Record the bundles that the fix's new lines name and it does not list. Returns remarks."""
    series, fix = draft.series, draft.series.fix(fix_id)
    added = b"\n".join(_added_lines(layer)).decode(errors="replace")
    used = []
    for bundle in series.bundles:
        folder = PurePosixPath(bundle.into).name
        if bundle.name in fix.bundles or folder not in added:
            continue
        paths = bundle_files(draft.project, version, [replace(fix, bundles=(bundle.name,))])
        inside = {PurePosixPath(path).relative_to(bundle.into).parts[0] for path in paths}
        names = "|".join(re.escape(PurePosixPath(name).stem) for name in inside)
        member = "" if "__init__.py" in inside else rf"(/|\.| import )({names})"
        if re.search(rf"(?m)^.*\b(import|from|include)\b.*\b{re.escape(folder)}{member}\b", added):
            used.append(bundle.name)
    if used:
        draft.text.set(draft.text.fix(fix_id), "bundles", [*fix.bundles, *used])
    return [f"uses the bundle {name}" for name in used]


def _added_lines(layer: StackedFix) -> Iterator[bytes]:
    for path, file in layer.changes.items():
        old = layer.before.read(path)
        if file:
            yield from set(file.data.splitlines()) - set(old.data.splitlines() if old else ())
