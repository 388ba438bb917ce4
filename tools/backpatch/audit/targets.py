"""`backpatch audit` as one function, for any kind of target."""

from __future__ import annotations

import sys
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from ..errors import BackpatchError
from ..lockfiles import is_lock_file
from ..releases.selection import check_fix_ids
from ..releases.stock_files import StockFiles
from ..workspace import Workspace
from .pins import PinAudit, audit_lock_file
from .subjects import open_subjects
from .verdicts import Audit, AuditVerdict, audit


@dataclass(frozen=True)
class AuditResult:
    audits: tuple[Audit | PinAudit, ...]  # one for each project, or each pin

    @property
    def verdicts(self) -> list[AuditVerdict]:
        return [verdict for each in self.audits for verdict in each.verdicts]

    @property
    def passes(self) -> bool:
        return all(verdict.answer.passes for verdict in self.verdicts)

    def __bool__(self) -> bool:
        """So that `assert workspace.audit()` can fail."""
        return self.passes


def audit_target(
    workspace: Workspace,
    target: Path | None,
    stock_files: StockFiles,
    *,
    python: str | None = None,
    project: str | None = None,
    fix_ids: Collection[str] = (),
) -> AuditResult:
    """With no target, the environment of `python`, or else this one."""
    if target and python:
        raise BackpatchError("Name a target, or an environment with --python, but not both.")
    if target and not target.exists():
        raise BackpatchError(f"{target} is missing.")
    if target and is_lock_file(target):
        return AuditResult(tuple(audit_lock_file(workspace, target, stock_files, fix_ids, project)))
    with open_subjects(workspace, target, python or sys.executable, project) as subjects:
        check_fix_ids([subject.project for subject in subjects], fix_ids)
        chosen = ((each, each.project.series.own_fix_ids(fix_ids)) for each in subjects)
        return AuditResult(tuple(audit(subject, ids) for subject, ids in chosen if ids != []))
