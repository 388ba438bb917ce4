"""`backpatch build`: each release's patched wheel, in a folder or on an index."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from .._util.cache import scratch_folder
from ..errors import BackpatchError
from ..releases.selection import Release, check_fix_ids
from ..releases.stock_files import StockFiles
from ..targets.wheel.building import Build, build_wheel
from .static_index import publish_wheel


@dataclass(frozen=True)
class ReleaseBuild:
    """It has a build or an error, since one release's conflict does not stop the others."""

    release: Release
    build: Build | None = None
    error: BackpatchError | None = None
    skipped: tuple[str, ...] = ()  # the fixes that `skipped` took out, with those that need them


def build_releases(
    releases: Collection[Release],
    stock_files: StockFiles,
    output: Path | None,
    *,
    index: Path | None = None,
    fix_ids: Collection[str] = (),
    skipped: Collection[str] = (),
    from_source: bool = False,
) -> Iterator[ReleaseBuild]:
    """Write each wheel into `output`, onto the static index in `index`, or both."""
    check_fix_ids({release.project for release in releases}, skipped)
    if both := set(fix_ids) & set(skipped):
        raise BackpatchError(f"{', '.join(sorted(both))} is both chosen and skipped.")
    for release in releases:
        series = release.project.series
        chosen = series.select(release.version, fix_ids, skipped)
        try:
            with nullcontext(output) if output else scratch_folder() as folder:
                build = build_wheel(release, stock_files, folder, chosen, from_source=from_source)
                if build.wheel and index:
                    build = replace(build, wheel=publish_wheel(build.wheel, index))
        except BackpatchError as error:
            yield ReleaseBuild(release, error=error)
        else:
            asked = series.choose(series.own_fix_ids(fix_ids))
            gone = tuple(fix.id for fix in build.plan.omitted if fix in asked)
            yield ReleaseBuild(release, build, skipped=gone)
