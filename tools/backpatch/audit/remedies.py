"""The command that mends a fix, which depends on how the copy got there."""

from __future__ import annotations

import shlex
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from ..distributions.naming import is_patched, stock_version
from ..planning.states import FixState
from ..targets.folder.discovery import is_clone
from ..tree import CopyKind
from ..workspace import BugStatus, Fix, Project, Range
from .pins import PinAudit
from .verdicts import Audit, AuditVerdict


@dataclass(frozen=True)
class Remedies:
    audit: Audit
    workspace: Path | None = None  # as -C named it
    python: str | None = None  # the interpreter, if an environment was audited

    def of(self, verdict: AuditVerdict) -> str:
        """A command line, or a sentence where no command alone will do. Empty if all is well."""
        subject, fix, release = self.audit.subject, verdict.fix, self.audit.release
        if verdict.answer.passes:
            return ""
        if verdict.answer is FixState.UNKNOWN:
            return f"install a final release of {subject.project.name}"
        if verdict.unmet and subject.python:
            return shlex.join([subject.python, "-m", "pip", "install", *verdict.unmet])
        if verdict.unmet:
            return f"install {' and '.join(verdict.unmet)} there"
        unpatched = fix.variant(release, subject.form) is None
        if verdict.answer.is_finding or (unpatched and verdict.answer is FixState.PARTIAL):
            return _other_release(subject.project, fix, release)
        # One compiled fix makes the whole series need a build from source.
        claims = subject.claims.fixes.values()
        if any(each.compiled for each in self.audit.verdicts) or any(c.compiled for c in claims):
            return self._build("--from-source")
        if subject.location.is_file() or subject.claims.built_from:
            return self._build()
        if is_clone(subject.location):
            apply = self._command("apply", str(subject.location), "--release", str(release))
            branch = f"backpatch/{subject.project.series.tag_of(release)}"
            return f"{apply}, then check out {branch} afresh"
        return self._in_folder(verdict)

    @property
    def _pin(self) -> str:
        return f"{self.audit.subject.project.name}=={self.audit.release}"

    def _command(self, *words: str) -> str:
        """The whole series goes in, unless a fix with no patch would stop the others."""
        subject, release = self.audit.subject, self.audit.release
        fixes = subject.project.series.fixes
        ready = [fix for fix in fixes if fix.variant(release, subject.form)]
        others = (fix.bug_status(release, subject.form) for fix in fixes if fix not in ready)
        chosen = ready if BugStatus.AFFECTED in others else []
        options = [word for fix in chosen for word in ("--fix", fix.id)]
        return _command_line(self.workspace, *words, *options)

    def _build(self, *flags: str) -> str:
        subject = self.audit.subject
        is_file, stock = subject.location.is_file(), subject.claims.built_from
        locked = {file.name for file in subject.project.lock.get(self.audit.release, ())}
        # Someone's own build, such as +cu129, must not be swapped for the locked one.
        start = self._pin if flags or stock in locked else stock or str(subject.location)
        build = self._command("build", start, *flags)
        return build if is_file else f"{build}, then install that wheel"

    def _in_folder(self, verdict: AuditVerdict) -> str:
        subject = self.audit.subject
        folder, claims = str(subject.location), subject.claims
        project = ["--project", self._pin] if subject.pinned else []
        apply = self._command("apply", folder, *project)
        outdated = claims.applied and verdict.answer is FixState.PARTIAL
        if verdict.patchable or outdated:
            return apply
        # A revert leaves alone what has been removed, so it would not bring that back.
        if claims.applied and all(claim.whole for claim in claims.fixes.values()):
            revert = ["backpatch", "revert", folder, "--project", subject.project.name, "--force"]
            return f"{shlex.join(revert)} && {apply}"
        if self.python and subject.form is CopyKind.WHEEL:
            stock = f"{subject.project.name}=={subject.version}"
            install = ["-m", "pip", "install", "--force-reinstall", "--no-deps", stock]
            return f"{shlex.join([self.python, *install])} && {apply}"
        return f"put the stock files of {self._pin} back, then {apply}"


def pin_remedy(audit: PinAudit, workspace: Path | None, verdict: AuditVerdict) -> str:
    """Like `Remedies.of`, for a pin in a lock file."""
    pin = audit.pin
    if verdict.answer.passes:
        return ""
    if pin.version is None or (verdict.answer is FixState.UNKNOWN and not is_patched(pin.version)):
        return f"pin {pin.name} to a final release with =="
    if verdict.unmet:
        return f"lock {pin.file} again with {' and '.join(verdict.unmet)}"
    release = stock_version(pin.version)
    if not verdict.fix.variant(release):
        return _other_release(audit.project, verdict.fix, release)
    build = _command_line(workspace, "build", f"{pin.name}=={release}")
    return f"{build} && {_command_line(workspace, 'pin', str(pin.file))}"


def _other_release(project: Project, fix: Fix, release: Version) -> str:
    newer = (version for version in project.lock if version > release)
    covered = next((version for version in newer if fix.variant(version)), None)
    ways = [f"move to {covered}, which has a patch"] if covered else []
    later = Range((f">{release.public}",))
    parts = [part for part in fix.upstream.parts if later.shared_with(Range((part,)))]
    if fixed := [part for part in parts if release not in Range((part,))]:
        ways.append(f"move to {Range(tuple(fixed))}, which has the fix")
    ways.append(f"port it in your own workspace: backpatch port {fix.id} {project.name}=={release}")
    return "; or ".join(ways)


def _command_line(workspace: Path | None, *words: str) -> str:
    named = ["-C", str(workspace)] if workspace else []
    return shlex.join(["backpatch", *words, *named])
