"""From a stock wheel or sdist to a patched wheel."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..._util.cache import scratch_folder
from ...distributions.archives import WheelTree, read_sdist
from ...distributions.naming import parse_filename
from ...distributions.provenance import SBOM_PATH
from ...errors import BackpatchError, Finding
from ...planning.file_kinds import is_dist_info
from ...planning.plan import Plan, make_plan
from ...releases.platforms import is_for
from ...releases.release_plans import plan_release
from ...releases.selection import Release
from ...releases.stock_files import Stock, StockFiles
from ...tree import Changes, CopyKind, MemoryTree
from .labels import wheel_version
from .rewriter import rewrite_wheel
from .sbom import format_sbom


@dataclass(frozen=True)
class Build:
    plan: Plan
    stock: Stock | None = None
    wheel: Path | None = None  # None when the release needs no patch
    tools: Sequence[str] = ()

    @property
    def warnings(self) -> list[str]:
        """What whoever installs the wheel must know."""
        if not (self.wheel and self.plan.version.local):
            return []
        name, version = parse_filename(self.wheel.name)
        return [
            f"A requirement {name}=={self.plan.version} does not match this wheel, so pip would "
            f"put the stock one back. Require {name}=={version.public} or {name}=={version}, or "
            "install this wheel last, with --no-deps."
        ]


def build_wheel(
    release: Release,
    stock_files: StockFiles,
    folder: Path,
    fix_ids: Collection[str] | None = None,
    *,
    from_source: bool = False,
    stock: Stock | None = None,
) -> Build:
    """Write the release's patched wheel into `folder`, or raise and write nothing.

    `stock` is the file to start from, in place of the one that `stock_files` would choose.
    """
    project, version = release.project, release.version
    # A file of the user's is opened even so, since only its name says that it needs nothing.
    fixes = project.series.choose(fix_ids)
    if not (release.file or any(fix.wants_patch(version) or fix.verify_upstream for fix in fixes)):
        return Build(make_plan(project, version, MemoryTree({}), CopyKind.WHEEL, fix_ids))
    stock = stock or stock_files.stock(release, from_source=from_source)
    if not stock.is_wheel:
        return _build_sdist(release, stock, stock_files, folder, fix_ids)
    with WheelTree(stock.path) as wheel:
        plan = plan_release(release, stock_files, wheel, CopyKind.WHEEL, fix_ids)
        plan.require_clean()
        if not plan.applied:
            return Build(plan, stock)
        shipped = {path: path for path in plan.changes if not is_dist_info(path)}
        return Build(plan, stock, _finish(plan, stock, wheel, folder, shipped, plan.changes))


def stock_wheel(release: Release, stock: Stock, scratch: Path, *, offline: bool) -> Path:
    """The published wheel, or the one that the unpatched sdist builds."""
    if stock.is_wheel:
        return stock.path
    from .from_source import build_from_source

    source, pins = read_sdist(stock.path), release.project.series.build_requires
    return build_from_source(source, {}, f"Stock {release}", pins, scratch, offline=offline).wheel


def _build_sdist(
    release: Release,
    stock: Stock,
    stock_files: StockFiles,
    folder: Path,
    fix_ids: Collection[str] | None,
) -> Build:
    from .from_source import build_from_source
    from .verify import require_compiled, shipped_paths, stale_requirements

    source = read_sdist(stock.path)
    plan = make_plan(release.project, release.version, source, CopyKind.SDIST, fix_ids)
    plan.require_clean()
    if not plan.applied:
        return Build(plan, stock)
    pins = release.project.series.build_requires
    with scratch_folder() as scratch:
        built = build_from_source(
            source, plan.changes, str(release), pins, scratch, offline=stock_files.offline
        )
        if parse_filename(built.wheel.name)[1].public != release.version.public:
            raise Finding(f"The sdist of {release} builds another version: {built.wheel.name}.")
        if stock_files.platform and not is_for(built.wheel.name, stock_files.platform):
            raise BackpatchError(
                f"A build from source is for this machine: {built.wheel.name} does not suit "
                f"--platform {stock_files.platform}. Run it on such a machine, or without "
                "--platform."
            )
        with WheelTree(built.wheel) as wheel:
            require_compiled(plan, source, built, wheel)
            shipped = shipped_paths(plan, wheel)
            path = _finish(
                plan, stock, wheel, folder, shipped, stale_requirements(plan, wheel), built.tools
            )
    return Build(plan, stock, path, built.tools)


def _finish(
    plan: Plan,
    stock: Stock,
    wheel: WheelTree,
    folder: Path,
    shipped: Mapping[str, str],
    changes: Changes,
    tools: Sequence[str] = (),
) -> Path:
    version = wheel_version(plan, stock, wheel, tools)
    sbom = {SBOM_PATH: format_sbom(plan, stock, version, shipped, tools)}
    return rewrite_wheel(wheel, folder, version, changes, sbom, normalise=not stock.is_wheel)
