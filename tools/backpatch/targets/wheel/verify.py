"""Whether a wheel that was built from patched source really carries the patches."""

from __future__ import annotations

from contextlib import suppress
from pathlib import PurePosixPath

from packaging.version import Version

from ...diff import apply_patch
from ...distributions.archives import WheelTree
from ...distributions.provenance import COMPILED_IN
from ...errors import Finding
from ...planning.file_kinds import (
    is_binary,
    is_in_package,
    is_native_source,
    is_optional,
    is_side_file,
)
from ...planning.plan import Plan
from ...planning.shipped_files import ShippedFiles, stored_patch
from ...tree import Changes, CopyKind, File, Overlay, Tree
from .from_source import SourceBuild


def shipped_paths(plan: Plan, wheel: WheelTree) -> dict[str, str]:
    """Where the built wheel has each changed file. One that was compiled keeps its source path."""
    series, shipped = plan.project.series, {}
    shipped_files = ShippedFiles(series, CopyKind.WHEEL, wheel)
    patches = [stored_patch(plan.project, step.variant) for step in plan.applied if step.variant]
    created = {file.path for patch in patches for file in patch.files() if file.old_path is None}
    for path, file in plan.changes.items():
        moved = series.path_in(CopyKind.WHEEL, path)
        found, compiled = wheel.read(moved), shipped_files.is_compiled(path, wheel)
        is_module = moved.endswith(".py") and moved.startswith(f"{series.package}/")
        if is_in_package(series, path):
            is_needed = is_module or (path in created and not is_optional(series, path))
        else:
            is_needed = any(shipped_files.adds_import(patch, path) for patch in patches)
        if file and not found and (path in plan.bundle or (is_needed and not compiled)):
            raise Finding(
                f"The build of {series.project} {plan.version} leaves {path} out of the wheel. "
                "Patch the project's package list too, or check the series' [layout] or `compiled`."
            )
        if file and found and found.data != file.data:
            raise Finding(f"The build of {series.project} overwrites the patched {path}.")
        if compiled or (file and not found and not is_side_file(path)):
            shipped[path] = COMPILED_IN + path
        elif found or not file:
            shipped[path] = moved
    return shipped


def stale_requirements(plan: Plan, wheel: WheelTree) -> Changes:
    """Some back ends copy the requirements from the sdist's PKG-INFO, and miss a patched list."""
    files = ShippedFiles(plan.project.series, CopyKind.WHEEL, wheel)
    changes: dict[str, File | None] = {}
    tree = Overlay(wheel, changes)
    for step in plan.applied:
        assert step.variant
        patch = stored_patch(plan.project, step.variant)
        with suppress(Finding):  # the build has made something else of the change
            _, metadata, _ = files.split_requirements(patch, tree)
            if metadata:
                changes.update(apply_patch(patch.with_only(metadata), tree))
    return changes


def require_compiled(plan: Plan, stock: Tree, built: SourceBuild, wheel: WheelTree) -> None:
    """Builds often succeed without an extension that failed, or from C that the sdist came with."""
    project = plan.project
    start = f"The build of {project.name} {plan.version} did not compile the patched"
    published = project.lock.get(Version(plan.version.public), ())
    has_extensions = any(f.is_wheel and not f.name.endswith("-any.whl") for f in published)
    has_binaries = any(is_binary(path) or ".data/scripts/" in path for path in wheel.paths())
    has_cython = any(tool.startswith("cython==") for tool in built.tools)
    for path, file in plan.changes.items():
        if not (file and is_native_source(path)) or is_side_file(path):
            continue
        # Source in a wheel with no binaries is compiled on first use, unless it is a leftover.
        is_shipped = wheel.read(project.series.path_in(CopyKind.WHEEL, path)) is not None
        if not has_binaries and (has_extensions or not is_shipped):
            raise Finding(
                f"{start} {path}: {wheel.path.name} holds no compiled code.\n"
                f"The build's log:\n{built.log}"
            )
        if path.endswith((".pyx", ".pxd")) and not has_cython:
            for twin in (str(PurePosixPath(path).with_suffix(end)) for end in (".c", ".cpp")):
                if twin not in plan.changes and stock.read(twin):
                    raise Finding(
                        f"{start} {path}, as it ran without Cython and took the sdist's {twin}. "
                        "Add Cython to the series' build-requires, or patch that file too."
                    )
