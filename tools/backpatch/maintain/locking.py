"""Adding releases to a series, and saying what they mean for each fix."""

from __future__ import annotations

from collections.abc import Iterable

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from ..workspace import Fix
from .editor import FixOutcome, SeriesEditor
from .porting import ProbeCheck, survey_releases


def lock_releases(
    editor: SeriesEditor, specifiers: Iterable[SpecifierSet], probe: ProbeCheck | None = None
) -> tuple[list[Version], list[FixOutcome]]:
    """The releases that are new to the lock, and each fix's state on all that match."""
    known = set(editor.draft.lock)
    versions = sorted({version for each in specifiers for version in editor.lock(each)})

    def passes(fix: Fix, version: Version) -> bool:
        is_settled = version in known and fix.variant(version) is not None
        return probe is not None and not is_settled and probe(fix, version)

    new = [version for version in versions if version not in known]
    return new, survey_releases(editor, versions, passes)
