"""Which cells a matrix has."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from .._util import digests
from ..distributions.archives import WheelTree
from ..distributions.naming import parse_filename
from ..distributions.provenance import read_provenance
from ..errors import BackpatchError
from ..releases.selection import Release
from ..releases.stock_files import Stock, StockFiles
from ..workspace import BugStatus, Fix, LockedFile
from ..workspace.series import Probe
from .results import Tier


@dataclass(frozen=True)
class Target:
    """One release of a matrix."""

    release: Release
    source: LockedFile  # the stock file
    fixes: tuple[Fix, ...]  # those that have a cell
    patched_with: tuple[Fix, ...]
    from_source: bool = False
    wheel: Stock | None = None  # a wheel that backpatch built, to probe in place of a new one
    tier: Tier = Tier.CPU

    def probe(self, fix: Fix) -> Probe | None:
        return _covering_probe(fix, self.release.version, self.tier)

    @property
    def label(self) -> str:
        return str(parse_filename(self.wheel.path.name)[1] if self.wheel else self.release.version)


def make_target(
    release: Release,
    stock_files: StockFiles,
    fix_ids: Collection[str] | None = None,
    *,
    from_source: bool = False,
    stock_file: Path | None = None,
    tier: Tier = Tier.CPU,
) -> Target:
    version, chosen = release.version, release.project.series.choose(fix_ids)
    fixes = tuple(fix for fix in chosen if _has_cell(fix, version, tier))
    if built := _built_target(release, fixes, fix_ids is None, stock_file):
        return replace(built, tier=tier)
    if stock_file:
        raise BackpatchError("--stock goes with the path of a wheel that backpatch built.")
    if release.file:
        source = LockedFile(
            release.file.name, stock_files.stock(release, from_source=from_source).sha256
        )
    else:
        source = stock_files.choose(release, from_source=from_source)
    patched_with = tuple(fix for fix in chosen if fix.variant(version))
    return Target(release, source, fixes, patched_with, from_source, tier=tier)


def range_ends(targets: Sequence[Target]) -> list[Target]:
    """Only the cells at both ends of each patch's releases, and of each fix's controls."""
    groups: dict[tuple[str, str, object], list[int]] = {}
    for index in sorted(range(len(targets)), key=lambda index: targets[index].release.version):
        release = targets[index].release
        for fix in targets[index].fixes:
            patch = fix.variant(release.version)
            kind = patch.file if patch else fix.bug_status(release.version)
            groups.setdefault((release.project.name, fix.id, kind), []).append(index)
    ends = {(group[at], fix_id) for (_, fix_id, _), group in groups.items() for at in (0, -1)}
    narrowed = (
        replace(target, fixes=tuple(fix for fix in target.fixes if (index, fix.id) in ends))
        for index, target in enumerate(targets)
    )
    return [target for target in narrowed if target.fixes]


def shard_of(targets: Sequence[Target], index: int, count: int) -> list[Target]:
    """Whole releases, so that no two machines download one, dealt out by their number of runs."""
    shards: list[list[Target]] = [[] for _ in range(count)]
    for target in sorted(targets, key=_weight, reverse=True):
        min(shards, key=lambda shard: sum(map(_weight, shard))).append(target)
    return [target for target in targets if target in shards[index - 1]]


def _weight(target: Target) -> int:
    return len(target.fixes) * (2 if target.patched_with else 1)


def probe_of(fix: Fix, tier: Tier) -> Probe | None:
    if tier is Tier.CPU:
        return fix.probe
    is_for_gpu = fix.probe and fix.probe.device.upper() == "GPU"
    return fix.gpu_probe or (fix.probe if is_for_gpu else None)


def _covering_probe(fix: Fix, version: Version, tier: Tier) -> Probe | None:
    probe = probe_of(fix, tier)
    return probe if probe and version in probe.releases else None


def _has_cell(fix: Fix, version: Version, tier: Tier) -> bool:
    """Every affected release needs a CPU's evidence. A GPU's is wanted where it has a probe."""
    if tier is Tier.CPU and fix.wants_patch(version):
        return True
    is_unaffected = fix.bug_status(version) is BugStatus.UNAFFECTED
    return not is_unaffected and _covering_probe(fix, version, tier) is not None


def _built_target(
    release: Release, fixes: tuple[Fix, ...], all_fixes: bool, stock_file: Path | None
) -> Target | None:
    path = release.file
    if path is None or path.suffix != ".whl":
        return None
    with WheelTree(path) as wheel:
        origin = read_provenance(wheel, wheel.dist_info)
    if origin is None:
        return None
    source = LockedFile(origin.stock_name, origin.stock_sha256)
    stock = replace(release, version=parse_filename(source.name)[1], file=stock_file)
    if stock_file and digests.of_file(stock_file) != source.sha256:
        raise BackpatchError(f"{stock_file} is not the {source.name} that {path} was built from.")
    if not stock_file and source.sha256 not in (file.sha256 for file in stock.locked_files):
        raise BackpatchError(
            f"{path} was built from {source.name}, which is not locked. Give it with --stock FILE."
        )
    carried = tuple(map(release.project.series.fix, origin.fixes))
    if all_fixes:  # a wheel built with --fix answers only for those
        fixes = tuple(fix for fix in fixes if fix in carried or not fix.variant(stock.version))
    return Target(stock, source, fixes, carried, wheel=Stock(path, digests.of_file(path)))
