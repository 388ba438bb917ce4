"""Which fixes the releases that a lock file pins have and lack."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from .._util import digests
from .._util.cache import scratch_folder
from ..distributions.naming import is_patched, parse_filename, stock_version
from ..errors import BackpatchError
from ..lockfiles import Pin, read_lock_file
from ..lockfiles.built_wheels import find_built_wheels
from ..planning.plan import FixState
from ..releases.selection import Release, check_fix_ids
from ..releases.stock_files import StockFiles
from ..targets.wheel.building import build_wheel
from ..workspace import BugStatus, Fix, Project, Workspace
from .subjects import open_subjects
from .verdicts import AuditVerdict, all_unknown, audit


@dataclass(frozen=True)
class PinAudit:
    pin: Pin
    project: Project
    verdicts: tuple[AuditVerdict, ...]


def audit_lock_file(
    workspace: Workspace,
    path: Path,
    stock_files: StockFiles,
    fix_ids: Collection[str] = (),
    wanted: str | None = None,
) -> list[PinAudit]:
    """A stock pin is judged by its version, and a patched one by the bytes of its wheel."""
    names = [canonicalize_name(wanted.partition("==")[0])] if wanted else list(workspace.projects)
    every_pin = read_lock_file(path)[1]
    pins = [pin for pin in every_pin if pin.name in names and not _is_settled(pin, every_pin)]
    if not pins:
        raise BackpatchError(
            f"{path} has no {' or '.join(names)}, so nothing was audited. For another project, "
            "pick its workspace with -C."
        )
    projects = [workspace.project(pin.name) for pin in pins]
    check_fix_ids(projects, fix_ids)
    shares = ((pin, p, p.series.own_fix_ids(fix_ids)) for pin, p in zip(pins, projects))
    return [
        PinAudit(pin, project, _verdicts(workspace, pin, project, chosen, stock_files, every_pin))
        for pin, project, chosen in shares
        if chosen != []
    ]


def _is_settled(pin: Pin, pins: Sequence[Pin]) -> bool:
    """Whether it allows several releases, and a constraint for the same environments pins one."""
    markers = (other.marker for other in pins if other.name == pin.name and other.version)
    is_loose = not (pin.version or pin.is_source)
    return is_loose and any(not pin.marker or marker in ("", pin.marker) for marker in markers)


def _verdicts(
    workspace: Workspace,
    pin: Pin,
    project: Project,
    chosen: Collection[str] | None,
    stock_files: StockFiles,
    every_pin: Sequence[Pin],
) -> tuple[AuditVerdict, ...]:
    fixes = project.series.choose(chosen)
    if pin.version is None:
        return all_unknown(fixes, "the file does not pin it to one release")
    if not is_patched(pin.version):
        if pin.version.is_prerelease and not project.covers(pin.version):
            return all_unknown(fixes, f"{pin.version} is not a final release")
        return tuple(_on_stock(fix, pin.version) for fix in fixes)
    places = (*pin.places, pin.file.parent / "dist", workspace.root / "dist", Path("dist"))
    with scratch_folder() as scratch:
        wheels = find_built_wheels(places).get((pin.name, pin.version))
        if not wheels:
            try:
                wheels = [_rebuilt(project, pin.version, stock_files, scratch)]
            except BackpatchError as error:
                return all_unknown(fixes, f"its wheel is not in dist/, and {error}")
        allowed = [w for w in wheels if not pin.hashes or digests.of_file(w) in pin.hashes]
        if not allowed:
            return all_unknown(fixes, f"none of its hashes is that of {wheels[0].name}")
        answers = [_in_wheel(workspace, wheel, chosen, every_pin) for wheel in allowed]
    return min(answers, key=lambda verdicts: sum(each.answer.passes for each in verdicts))


def _on_stock(fix: Fix, version: Version) -> AuditVerdict:
    status = fix.bug_status(version)
    if partial := fix.partial(version):
        return AuditVerdict(fix, FixState.PARTIAL, partial.detail, bool(fix.variant(version)))
    if status is not BugStatus.AFFECTED:
        return AuditVerdict(fix, FixState(status.value))
    if fix.variant(version):
        return AuditVerdict(fix, FixState.MISSING, patchable=True)
    detail = f"the series neither lists {version} as fixed nor has a patch for it"
    return AuditVerdict(fix, FixState.NO_PATCH, detail)


def _rebuilt(project: Project, version: Version, stock_files: StockFiles, folder: Path) -> Path:
    """The version holds a digest of the build's inputs, so an equal one is the same wheel."""
    wheel = build_wheel(Release(project, stock_version(version)), stock_files, folder).wheel
    built = wheel and parse_filename(wheel.name)[1]
    if wheel is None or built != version:
        raise BackpatchError(f"the series now builds {built or 'nothing'}")
    return wheel


def _in_wheel(
    workspace: Workspace, wheel: Path, chosen: Collection[str] | None, every_pin: Sequence[Pin]
) -> tuple[AuditVerdict, ...]:
    with open_subjects(workspace, wheel, "") as (subject,):
        return audit(replace(subject, pinned_beside=every_pin), chosen).verdicts
