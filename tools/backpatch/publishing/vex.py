"""`backpatch vex`: OpenVEX statements that tell a scanner which advisories a wheel closes."""

from __future__ import annotations

import os
from collections.abc import Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from .. import __version__
from .._util import digests
from .._util.cache import scratch_folder
from ..distributions.archives import WheelTree
from ..distributions.naming import is_patched, parse_filename, stock_version
from ..distributions.provenance import COMPILED_IN, Provenance, read_provenance
from ..errors import BackpatchError
from ..planning.plan import Plan, make_plan
from ..releases.selection import Release, check_fix_ids
from ..releases.stock_files import StockFiles
from ..targets.wheel.building import build_wheel
from ..targets.wheel.sbom import package_url
from ..tree import CopyKind
from ..workspace.advisories import advisory_link

_UNKNOWN_AUTHOR = "Unknown Author"  # as other OpenVEX tools write it


def vex_document(
    releases: Sequence[Release],
    stock_files: StockFiles,
    *,
    author: str | None = None,
    fix_ids: Sequence[str] = (),
    skipped: Sequence[str] = (),
) -> dict[str, Any]:
    """A release stands for the wheel that `build` gives, and a patched wheel's path for itself."""
    check_fix_ids({release.project for release in releases}, skipped)
    statements: list[dict[str, Any]] = []
    for release in releases:
        if release.file and is_patched(release.version):
            found = _statements(release.file, release)
        elif any(
            f.advisories and f.wants_patch(release.version) for f in release.project.series.fixes
        ):
            # The version holds a digest of what goes in, so only a build can tell it.
            with scratch_folder() as scratch:
                chosen = release.project.series.select(release.version, fix_ids, skipped)
                wheel = build_wheel(release, stock_files, scratch, chosen).wheel
                found = _statements(wheel, release) if wheel else []
        else:
            found = []
        statements += [statement for statement in found if statement not in statements]
    if not statements:
        raise BackpatchError(
            f"No patched wheel of {', '.join(map(str, releases))} closes an advisory. Name a fix's "
            "with `backpatch add --id FIX --advisory CVE-...`, and build again."
        )
    return {
        "@context": "https://openvex.dev/ns/v0.2.0",
        "@id": f"https://openvex.dev/docs/public/vex-{digests.of_data(statements, author)}",
        "author": author or _UNKNOWN_AUTHOR,
        "timestamp": _now().strftime("%Y-%m-%dT%H:%M:%SZ"),
        "version": 1,
        "tooling": f"backpatch {__version__}",
        "statements": statements,
    }


def _statements(path: Path, release: Release) -> list[dict[str, Any]]:
    with WheelTree(path) as wheel:
        provenance = read_provenance(wheel, wheel.dist_info)
        if provenance is None:
            raise BackpatchError(f"{path} has no SBOM of backpatch's, so it did not build it.")
        for name, sha256 in provenance.files.items():
            file = wheel.read(name)
            if not name.startswith(COMPILED_IN) and sha256 != (
                file and digests.of_bytes(file.data)
            ):
                raise BackpatchError(f"{path} was changed after it was built, in {name}.")
        plan = make_plan(release.project, stock_version(release.version), wheel, CopyKind.WHEEL)
    purl = package_url(*parse_filename(path.name))
    return [
        {
            "vulnerability": {"@id": advisory_link(advisory), "name": advisory},
            "products": [{"@id": purl, "identifiers": {"purl": purl}}],
            "status": "fixed",
            "status_notes": f"Backported as {', '.join(fixes)}.",
        }
        for advisory, fixes in _closed(provenance, plan).items()
    ]


def _closed(provenance: Provenance, plan: Plan) -> dict[str, list[str]]:
    """An advisory that takes several fixes is closed only by a wheel that has them all."""
    closed: dict[str, list[str]] = {}
    for fix_id, advisories in provenance.advisories.items():
        for advisory in advisories:
            closed.setdefault(advisory, []).append(fix_id)
    lacking = (s.fix for s in plan.steps if s.fix.id not in provenance.fixes and not s.state.passes)
    still_open = {advisory for fix in lacking for advisory in fix.advisories}
    return {advisory: fixes for advisory, fixes in closed.items() if advisory not in still_open}


def _now() -> datetime:
    seconds = os.environ.get("SOURCE_DATE_EPOCH", "")
    if seconds.isdigit():
        return datetime.fromtimestamp(int(seconds), timezone.utc)
    return datetime.now(timezone.utc)
