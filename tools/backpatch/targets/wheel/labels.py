"""A patched wheel's version, which differs whenever its contents do."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from packaging.version import Version

from ... import __version__
from ..._util import digests
from ...distributions.archives import WheelTree
from ...distributions.naming import parse_filename, patched_version
from ...planning.plan import Plan
from ...releases.stock_files import Stock
from ...workspace.bundles import bundle_files


def wheel_version(plan: Plan, stock: Stock, wheel: WheelTree, tools: Sequence[str]) -> Version:
    """Every locked wheel of a release gets the same one, so that one pin serves each platform."""
    project = plan.project
    inputs = [__version__, *_fix_inputs(plan)]
    locked = sorted(file.sha256 for file in project.lock.get(plan.version, ()))
    inputs.append(locked if stock.locked else [stock.path.name, stock.sha256])
    if not stock.is_wheel:
        # The compiler and the environment are inputs too, and only their result is known.
        files = ((path, wheel.read(path)) for path in sorted(wheel.paths()))
        inputs += [
            (path, digests.of_bytes(file.data), file.executable)
            for path, file in files
            if file and path != f"{wheel.dist_info}/RECORD"
        ]
        inputs.append(tools)
    subset_size = sum(1 for step in plan.steps if step.variant) if plan.omitted else None
    built = parse_filename(wheel.path.name)[1]
    return patched_version(built, project.series.revision, digests.of_data(*inputs), subset_size)


def _fix_inputs(plan: Plan) -> Iterator[object]:
    project, fixes = plan.project, []
    for step in plan.steps:
        if step.variant:
            fix = step.fix
            fixes.append(fix)
            yield fix.id, fix.title, fix.symptom, fix.links, fix.advisories, fix.origins
            yield digests.of_file(project.patches_folder / step.variant.file)
    for path, file in bundle_files(project, plan.version, fixes).items():
        yield path, digests.of_bytes(file.data)
    yield project.series.layout, [fix.id for fix in plan.omitted]
