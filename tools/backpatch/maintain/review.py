"""What a fix that is being stored turns out to use, and what a person should look at in it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import PurePosixPath

from packaging.version import Version

from ..merge.checks import Flakes, flakes
from ..merge.source import Source
from ..workspace.bundles import bundle_files
from .draft import SeriesDraft
from .merging import layer_remarks
from .needs import note_needs
from .stack import FixStack, StackedFix

_WORDS = {
    "UndefinedName": "`{}` is not defined",
    "UndefinedLocal": "`{}` is used before it is assigned",
    "UndefinedExport": "`{}` is exported, and not defined",
    "Call": "a call of `{}` does not fit its parameters",
}


def review_fix(draft: SeriesDraft, fix_id: str, stack: FixStack, layer: StackedFix) -> list[str]:
    """Record the fix's needs and bundles, and return remarks. `layer` is not on `stack` yet."""
    remarks = layer_remarks(layer, note_needs(draft, fix_id, stack))
    bundles = list(_unlisted_bundles(draft, fix_id, stack.version, layer))
    draft.extend_in_fix(fix_id, "bundles", bundles)
    return [*remarks, *(f"uses the bundle {name}" for name in bundles), *_new_mistakes(layer)]


def _unlisted_bundles(
    draft: SeriesDraft, fix_id: str, version: Version, layer: StackedFix
) -> Iterator[str]:
    """Those that the fix's new lines import or include. Its wheel would break without them."""
    series, fix = draft.series, draft.series.fix(fix_id)
    added = b"\n".join(_added_lines(layer)).decode(errors="replace")
    for bundle in series.bundles:
        folder = PurePosixPath(bundle.into).name
        if bundle.name in fix.bundles or folder not in added:
            continue
        paths = bundle_files(draft.project, version, [replace(fix, bundles=(bundle.name,))])
        inside = {PurePosixPath(path).relative_to(bundle.into).parts[0] for path in paths}
        names = "|".join(re.escape(PurePosixPath(name).stem) for name in inside)
        member = "" if "__init__.py" in inside else rf"(/|\.| import )({names})"
        if re.search(rf"(?m)^.*\b(import|from|include)\b.*\b{re.escape(folder)}{member}\b", added):
            yield bundle.name


def _added_lines(layer: StackedFix) -> Iterator[bytes]:
    for path, file in layer.changes.items():
        old = layer.before.read(path)
        if file:
            yield from set(file.data.splitlines()) - set(old.data.splitlines() if old else ())


def _new_mistakes(layer: StackedFix) -> Iterator[str]:
    """Those that show without running the Python."""
    for path, file in layer.changes.items():
        if not (file and path.endswith(".py") and (found := _mistakes(path, file.data))):
            continue
        old = layer.before.read(path)
        known = _mistakes(path, old.data if old else b"")
        if isinstance(known, SyntaxError):  # it is written for another Python
            continue
        if isinstance(found, SyntaxError):
            yield f"warning: {path}:{found.lineno}: it does not parse: {found.msg}"
            continue
        for (kind, name), lines in found.items():
            if kind in _WORDS and len(lines) > len(known.get((kind, name), ())):
                yield f"warning: {path}:{lines[-1] + 1}: {_WORDS[kind].format(name)}"


@lru_cache(maxsize=16)
def _mistakes(path: str, data: bytes) -> Flakes | SyntaxError:
    return flakes(Source(path, data.decode("utf-8-sig", "replace")))
