"""Wheels built from a draft, before anything is written to the workspace."""

from __future__ import annotations

import shutil
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path

from .._util.atomic import write_file
from ..distributions.archives import WheelTree, unpack
from ..errors import Finding
from ..maintain.draft import SeriesDraft
from ..planning.file_kinds import matches
from ..planning.plan import make_plan
from ..releases.selection import Release
from ..releases.stock_files import StockFiles
from ..status import release_status
from ..targets.wheel.building import build_wheel, stock_wheel
from ..tree import CopyKind
from ..workspace import Project
from .carrying import WheelOutline


@dataclass(frozen=True)
class TrialBuild:
    wheel: Path
    from_source: bool
    left_out: tuple[str, ...]  # other fixes of the series, which do not go into this release


class TrialBuilds:
    def __init__(self, release: Release, stock_files: StockFiles, scratch: Path) -> None:
        self._release = release
        self._stock_files = stock_files
        self._folders = (scratch / f"build-{number}" for number in count())

    def build(self, draft: SeriesDraft, picked: Collection[str]) -> TrialBuild:
        folder, version = next(self._folders), self._release.version
        release = Release(_staged(draft, folder / "patches"), version)
        series = release.project.series
        steps = release_status(release, self._stock_files)
        needed = {fix.id for fix in series.choose(picked)}
        stuck = [s.fix.id for s in steps if s.state.is_finding and s.fix.id not in needed]
        chosen = series.select(version, skipped=stuck)
        from_source = self._needs_source(release, chosen)
        build = build_wheel(release, self._stock_files, folder, chosen, from_source=from_source)
        if build.wheel is None:
            raise Finding(f"The commits change nothing that the wheel of {release} holds.")
        return TrialBuild(build.wheel, from_source, tuple(fix.id for fix in build.plan.omitted))

    @cached_property
    def stock(self) -> Path:
        """The published wheel, unpacked."""
        stock, offline = self._stock_files.stock(self._release), self._stock_files.offline
        wheel = stock_wheel(self._release, stock, next(self._folders), offline=offline)
        return self.unpacked(wheel)

    def outline(self) -> WheelOutline:
        stock = self._stock_files.stock(self._release)
        if not stock.is_wheel:
            return WheelOutline()
        with WheelTree(stock.path) as wheel:
            metadata = wheel.read(f"{wheel.dist_info}/METADATA")
            assert metadata  # a wheel without it does not open
        return WheelOutline(frozenset(p.partition("/")[0] for p in wheel.paths()), metadata.data)

    def unpacked(self, path: Path) -> Path:
        folder, omitted = next(self._folders), self._release.project.series.probe_omit
        with WheelTree(path) as wheel:
            unpack(wheel, folder, lambda member: not matches(member, omitted))
        return folder

    def _needs_source(self, release: Release, chosen: Collection[str] | None) -> bool:
        stock = self._stock_files.stock(release)
        if not stock.is_wheel or all(file.is_wheel for file in release.locked_files):
            return False
        with WheelTree(stock.path) as wheel:
            plan = make_plan(release.project, release.version, wheel, CopyKind.WHEEL, chosen)
        return any(step.unreachable and step.state.is_finding for step in plan.steps)


def _staged(draft: SeriesDraft, folder: Path) -> Project:
    """The draft's project, with its patches written into `folder`."""
    draft.commit(dry_run=True)  # it settles the revision, which is part of the wheel's name
    real = draft.project.patches_folder
    if real.is_dir():
        shutil.copytree(real, folder)
    for path, data in draft.files.items():
        if data is not None and real in path.parents:
            write_file(folder / path.relative_to(real), data)
    return replace(draft.project, patches_folder=folder)
