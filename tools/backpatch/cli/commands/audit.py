"""`backpatch audit`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click

from .. import options
from ..output import console


@click.command("audit")
@click.argument("target", required=False, type=options.EXISTING_PATH)
@options.python_option
@options.project_option
@options.fix_option
@options.common
def command(target: Path | None, python: str | None, as_json: bool, **flags: Any) -> int:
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
    from ...audit.targets import audit_target
    from ..output.audit_report import AuditReport

    workspace, stock_files = options.current_workspace(), options.current_stock_files()
    result = audit_target(workspace, target, stock_files, python=python, **flags)
    environment = None if target else python or sys.executable
    reports = [AuditReport.of(each, options.chosen_folder(), environment) for each in result.audits]
    if as_json:
        console.print_json({"passes": result.passes, "audits": [r.as_json() for r in reports]})
    else:
        for number, report in enumerate(reports):
            if number:
                console.say()
            report.show()
    return int(not result.passes)
