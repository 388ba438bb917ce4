"""`backpatch audit`."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from .. import options
from ..options import project_option, python_option
from ..output import console


@click.command("audit")
@click.argument("target", required=False, type=click.Path(exists=True, path_type=Path))
@python_option
@project_option
@options.fix_option
@options.json_option
@options.workspace_option
@options.offline_option
def command(
    target: Path | None,
    python: str | None,
    project: str | None,
    fix_ids: tuple[str, ...],
    as_json: bool,
) -> int:
    """Show which fixes an environment, a wheel or a lock file lacks.

    TARGET is a folder, a wheel, an sdist, a requirements file, uv.lock, poetry.lock or pylock.toml.
    With none, the environment that backpatch runs in. Nothing is imported or changed. Exits 0 only
    when every fix asked about is patched, upstream or unaffected.

    \b
    Examples:
      backpatch audit --python /opt/venv/bin/python
      backpatch audit requirements.txt
      backpatch audit dist/vllm-0.28.0+*.whl --fix dcp-lse
    """
    from ...audit.pins import audit_lock_file
    from ...audit.remedies import Remedies
    from ...audit.subjects import open_subjects
    from ...audit.verdicts import audit
    from ...lockfiles import is_lock_file
    from ...releases.selection import check_fix_ids
    from ..output.audit_report import AuditReport

    if target and python:
        raise click.UsageError("Name a TARGET, or an environment with --python, but not both.")
    workspace, python = options.current_workspace(), python or sys.executable
    if target and is_lock_file(target):
        pins = audit_lock_file(workspace, target, options.current_stock_files(), fix_ids, project)
        reports = list(map(AuditReport.of_pin, pins))
    else:
        with open_subjects(workspace, target, python, project) as subjects:
            check_fix_ids([subject.project for subject in subjects], fix_ids)
            shares = ((each, each.project.series.own_fix_ids(fix_ids)) for each in subjects)
            audits = [audit(subject, ids) for subject, ids in shares if ids != []]
        folder, environment = options.chosen_folder(), None if target else python
        reports = [AuditReport.of_copy(Remedies(each, folder, environment)) for each in audits]
    passes = all(verdict.answer.passes for report in reports for verdict in report.verdicts)
    if as_json:
        console.print_json({"passes": passes, "audits": [report.as_json() for report in reports]})
    else:
        for number, report in enumerate(reports):
            if number:
                console.say()
            report.show()
    return int(not passes)
